"""Programs on disk save time, and never change a number."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxprice.compiling import compiled, disk_cache
from tests.study.support import finish, start

X = np.arange(3, dtype=np.float32)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("JAXPRICE_NO_CACHE", raising=False)
    return tmp_path / "jaxprice"


def call(function, *arguments):
    """As in a new process, which has compiled nothing."""
    return compiled(function)(*arguments)


def files(folder):
    return {path.name: path.stat().st_ino for path in folder.iterdir()}


def test_a_stored_program_is_read_and_not_written_again(folder):
    assert call(jnp.cumsum, X).tolist() == [0, 1, 3]
    before = files(folder)
    assert call(jnp.cumsum, X + 1).tolist() == [1, 3, 6]
    assert files(folder) == before and len(before) == 1


@pytest.mark.parametrize("size", [1, 5000])
def test_a_constant_of_any_size_counts(folder, size):
    for last in (1, 2):
        table = np.append(np.zeros(size), last).astype(np.float32)
        inner = jax.jit(lambda x, table=table: jnp.asarray(table)[x.astype(jnp.int32) + size])
        assert call(lambda x, inner=inner: inner(x[0]), X) == last


def test_which_argument_is_read_counts(folder):
    assert [call(lambda *both, at=at: both[at] + 1, X[1], X[2]) for at in (0, 1)] == [2, 3]


def test_a_host_callback_is_never_stored(folder):
    for factor in (2, 3):
        assert call(lambda x, k=factor: jax.pure_callback(lambda x: k * x, x, x), X)[1] == factor
    assert not folder.exists()


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "swapped"])
def test_a_damaged_entry_is_replaced(folder, damage):
    call(jnp.cumprod, X)
    (other,) = folder.iterdir()
    call(jnp.cumsum, X)
    (path,) = set(folder.iterdir()) - {other}
    whole = path.read_bytes()
    flipped = whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]
    path.write_bytes(
        {"empty": b"", "cut": whole[:-9], "flipped": flipped, "swapped": other.read_bytes()}[damage]
    )
    assert call(jnp.cumsum, X).tolist() == [0, 1, 3]
    mended = files(folder)
    call(jnp.cumsum, X)
    assert files(folder) == mended and abs(path.stat().st_size - len(whole)) < 99


def test_the_least_recently_used_go_first_and_other_files_stay(folder, monkeypatch):
    call(jnp.negative, X)
    (first,) = folder.iterdir()
    call(jnp.abs, X)
    (second,) = set(folder.iterdir()) - {first}
    (folder / "notes.txt").write_text("mine")
    monkeypatch.setattr(disk_cache, "_MOST_BYTES", int(2.5 * first.stat().st_size))
    call(jnp.negative, X)
    call(jnp.square, X)
    assert first.exists() and not second.exists() and len(files(folder)) == 3


def test_a_home_that_cannot_be_written_costs_only_time(folder):
    folder.write_text("a file in the folder's place")
    assert call(jnp.cumsum, X).tolist() == [0, 1, 3]


def test_a_variable_turns_it_off(folder, monkeypatch):
    monkeypatch.setenv("JAXPRICE_NO_CACHE", "1")
    assert call(jnp.cumsum, X).tolist() == [0, 1, 3] and not folder.exists()


SIMULATE = """
import jax, jaxprice as jp
built = []
listen = lambda event, *_, **__: built.append("backend_compile" in event)
jax.monitoring.register_event_duration_secs_listener(listen)
print(jp.simulate(jp.policies.get("uniform"), jp.markets.get("kinked"), 100, 2).final, sum(built))
"""


@pytest.mark.slow
def test_a_second_process_compiles_no_program_and_the_users_own_cache_wins(folder, tmp_path):
    def run(**variables):
        return finish(start(tmp_path, sys.executable, "-c", SIMULATE, **variables))[0].rsplit(maxsplit=1)

    run(JAX_COMPILATION_CACHE_DIR=str(tmp_path / "own"), JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
    assert list((tmp_path / "own").glob("jit_chunk_program*")) and not folder.exists()
    (first, cold), (second, warm) = run(), run()
    assert first == second and int(cold) - int(warm) == len(files(folder)) == 3
