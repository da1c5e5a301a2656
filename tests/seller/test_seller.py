import json
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxprice as jp
from jaxprice.hosted.seller import storage

HORIZON, SEED = 700, 3


class Memory(NamedTuple):
    quoted: jax.Array
    lagged: jax.Array
    level: jax.Array
    key: jax.Array


class Probe(jp.Policy):
    """Its prices depend on all that the protocol passes: uniforms, counts, sales, the log and its key."""

    step: float = jp.constant(0.1)

    def plan(self, problem):
        return jp.Plan(ends=(10, 400, 650))

    def init(self, problem):
        return Memory(jnp.zeros(()), jnp.zeros(()), jnp.ones(()), jax.random.key(0))

    def quote(self, problem, state, contexts, uniforms, valid):
        counts = state.quoted + jnp.cumsum(valid.astype(float))
        prices = state.level + self.step * (uniforms + jnp.sin(counts)) + contexts[:, 0] ** 3
        return prices, state._replace(quoted=counts[-1])

    def record(self, problem, state, contexts, prices, sales, valid):
        # Right only if each block's sales come straight after its quote.
        rounds = state.quoted - valid.sum().astype(float) + jnp.cumsum(valid.astype(float))
        return state._replace(lagged=state.lagged + jnp.sum(jnp.where(valid, sales * (rounds % 3), 0)))

    def refit(self, problem, state, log):
        earned = log.history.sum(lambda c, p, y, valid: jnp.sum(jnp.where(valid, p * y + c[:, 1], 0)))
        level = 0.5 + (earned / log.count + jax.random.uniform(state.key)) / 10 + state.lagged / 1000
        return state._replace(level=level, key=log.key)


class Stepper(jp.RoundPolicy):
    def init(self, problem):
        return jnp.ones(())

    def price(self, problem, state, context, uniform):
        return state + 0.1 * uniform + 0 * jnp.log(context[0] + 1)

    def update(self, problem, state, context, price, sale):
        return state + 0.05 * (sale - 0.7)


def simulated(policy, horizon=HORIZON):
    run = jp.replicate(policy, jp.markets.get("smooth"), horizon, jp.replication_keys(1, SEED)[0])
    return jax.device_get(run)


def seller_of(policy, horizon=HORIZON):
    return jp.Seller(policy, d=2, p_max=2.0, horizon=horizon, seed=SEED)


def feed(seller, run, until, batch):
    prices = []
    while seller.rounds < until:
        rows = slice(seller.rounds, min(seller.rounds + min(batch, seller.batch_limit), until))
        prices.append(seller.quote(run.contexts[rows]))
        seller.record(run.sales[rows])
    return np.concatenate(prices)


def rewrite_header(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes())
    change(header)
    with open(path, "wb") as file:
        np.savez(file, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.fixture(scope="module")
def run():
    return simulated(Probe())


@pytest.mark.parametrize("batch", [1, 7, 65, HORIZON])
def test_it_posts_the_simulators_prices_in_batches_of_any_size(run, batch):
    np.testing.assert_allclose(feed(seller_of(Probe()), run, HORIZON, batch), run.prices, atol=1e-5)


@pytest.mark.slow
def test_a_per_round_policy_takes_one_customer_at_a_time():
    run, seller = simulated(Stepper(), 100), seller_of(Stepper(), 100)
    with pytest.raises(jp.InputError, match="learns after every sale, so batch_limit is 1"):
        seller.quote(run.contexts[:2])
    with pytest.raises(jp.InputError, match="Stepper gave no finite price for row 0"):
        seller.quote([-5, 0])
    for context, price, sale in zip(run.contexts, run.prices, run.sales, strict=True):
        quoted = seller.quote(context)
        assert isinstance(quoted, float)
        assert quoted == pytest.approx(price, abs=1e-5)
        seller.record(bool(sale))
    assert seller.batch_limit == 0
    with pytest.raises(jp.InputError, match="pass the horizon: 0 of 100 rounds are left"):
        seller.quote([0, 0])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lpsp", "spline-thompson", "piloted-ucb"])
def test_named_policies_across_a_save_in_mid_epoch(name, tmp_path, float64):
    """In float64, since a refit can magnify float32's rounding, which differs between two programs."""
    policy = jp.policies.get(name)
    run, seller = simulated(policy, 1500), seller_of(policy, 1500)
    before = feed(seller, run, 777, 1)
    seller.save(tmp_path / "seller")
    after = feed(jp.Seller.load(tmp_path / "seller"), run, 1500, 1500)
    np.testing.assert_allclose(np.concatenate([before, after]), run.prices, atol=1e-7)


@pytest.mark.slow
def test_batch_sizes_and_new_sellers_share_two_programs(run, compiles):
    for step, batch in enumerate([2, 1, 33, 64, 65, 200, 390]):
        feed(jp.Seller(Probe(step), 2, 2.0 + step, HORIZON, seed=step), run, 400, batch)
        if step == 0:
            compiles.clear()
    assert len(compiles) <= 2  # the quote and the record of a large batch


def test_errors_leave_the_state_as_it_was(run):
    seller = seller_of(Probe())
    feed(seller, run, 395, HORIZON)

    def refused(call, argument, message):
        with pytest.raises(jp.InputError, match=message):
            call(argument)

    refused(seller.record, [1], "no quote awaiting")
    refused(seller.quote, np.zeros((6, 2)), "learns after round 400, so batch_limit is 5")
    refused(seller.quote, np.zeros((306, 2)), "pass the horizon")
    for wrong in (np.zeros(3), np.zeros((2, 3)), np.zeros((0, 2)), np.zeros((1, 1, 2)), 1.0):
        refused(seller.quote, wrong, r"must have shape \(2,\)")
    refused(seller.quote, [[0, 0], [0, np.nan]], r"contexts\[1, 1\] is NaN")
    refused(seller.quote, [1e300, 0], "too large for float32")
    refused(seller.quote, ["a", "b"], "array of numbers")
    refused(seller.quote, [[0, 0], [0]], "array of numbers")

    contexts = run.contexts[395:400].copy()
    prices = seller.quote(contexts)
    np.testing.assert_allclose(prices, run.prices[395:400], atol=1e-5)
    contexts[:], prices[:] = 0, 0  # the caller's arrays are the caller's
    assert (seller.rounds, seller.pending, seller.batch_limit) == (395, 5, 250)
    refused(seller.quote, contexts, "twice in a row")
    refused(seller.record, [1, 0], r"shape \(5,\)")
    refused(seller.record, [1, 0, 0, 0.5, 1], "row 3 is 0.5")
    refused(seller.record, [1, 0, 0, np.nan, 1], "NaN")
    seller.record(run.sales[395:400])
    np.testing.assert_allclose(feed(seller, run, HORIZON, 50), run.prices[400:], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policy": "lpsp"}, "policy must be"),
        ({"policy": jp.policies.get("clairvoyant")}, "must be told 'market'"),
        ({"d": -1}, "d must be"),
        ({"p_max": 0}, "p_max must be"),
        ({"horizon": 2.5}, "horizon must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(jp.InputError, match=message):
        jp.Seller(**{"policy": Probe(), "d": 2, "p_max": 2.0, "horizon": 10} | changes)


@pytest.mark.slow
@pytest.mark.parametrize("pending", [0, 5, 300])
@pytest.mark.parametrize("changed", [None, "release", "leaves", "stages"])
def test_save_and_load_and_the_replay_of_another_releases_file(run, tmp_path, monkeypatch, pending, changed):
    seller, path = seller_of(Probe()), tmp_path / "seller"
    feed(seller, run, 100, 30)
    if pending:
        seller.quote(run.contexts[100 : 100 + pending])
    with monkeypatch.context() as patch:
        if changed:  # then the stored state must not be used at all
            patch.setattr(storage, "to_host", lambda state: [np.zeros(9)] * len(state))
        seller.save(path)
    if changed:
        rewrite_header(path, lambda header: header["layout"].update({changed: []}))
    loaded = jp.Seller.load(path, Probe())
    assert (loaded.rounds, loaded.pending) == (100, pending)
    if pending:
        loaded.record(run.sales[100 : 100 + pending])
    np.testing.assert_allclose(feed(loaded, run, HORIZON, 50), run.prices[100 + pending :], atol=1e-5)


def test_a_seller_keeps_its_precision_and_needs_no_features(tmp_path):
    with jax.enable_x64(True):
        seller = jp.Seller(jp.policies.get("fixed", price=0.1), d=0, p_max=1.0, horizon=5)
    seller.save(tmp_path / "seller")
    assert seller.quote([]) == 0.1
    assert jp.Seller.load(tmp_path / "seller").quote(np.zeros((2, 0))).tolist() == [0.1, 0.1]


def test_a_dataframes_columns_are_matched_by_name_even_after_a_save(run, tmp_path):
    frame = pd.DataFrame(run.contexts[:8], columns=["size", "age"])
    seller, named = seller_of(Probe()), jp.Seller(Probe(), 2, 2.0, HORIZON, SEED, features=["size", "age"])
    swapped = frame[["age", "size"]].assign(note="text")
    np.testing.assert_allclose(named.quote(swapped), run.prices[:8], atol=1e-5)
    with pytest.raises(jp.InputError, match="must be 2 different names"):
        seller.quote(swapped)
    seller.quote(frame[:4])
    seller.record(run.sales[:4])
    seller.save(tmp_path / "seller")
    loaded = jp.Seller.load(tmp_path / "seller", Probe())
    with pytest.raises(jp.InputError, match="unknown column 'size'"):
        loaded.quote(frame[4:].rename(columns={"size": "weight"}))
    np.testing.assert_allclose(loaded.quote(swapped[4:]), run.prices[4:8], atol=1e-5)


def test_files_that_cannot_be_loaded(tmp_path):
    class Local(Stepper):
        step: float = jp.constant(1.0)

    path = tmp_path / "seller"
    seller_of(Local()).save(path)
    for policy, message in [
        (None, r"pass the policy as Seller.load\(path, policy\)"),
        (Stepper(), "saved with the policy Local, not Stepper"),
        (Local(2.0), "another value of Local's 'step'"),
    ]:
        with pytest.raises(jp.InputError, match=message):
            jp.Seller.load(path, policy)
    whole = path.read_bytes()
    rewrite_header(path, lambda header: header.update(version=99))
    with pytest.raises(jp.InputError, match="format version 99"):
        jp.Seller.load(path)
    for content in (
        b"",
        b"text",
        whole[: len(whole) // 2],
        whole.replace(b'"horizon": 700', b'"horizon": 900'),
    ):
        path.write_bytes(content)
        with pytest.raises(jp.InputError, match="not a saved Seller, or is damaged"):
            jp.Seller.load(path)


def test_a_state_may_hold_python_numbers():
    class Flagged(jp.Policy):
        def init(self, problem):
            return {"open": True, "count": 3, "share": 0.25}

        def quote(self, problem, state, contexts, uniforms, valid):
            return jnp.full_like(uniforms, jnp.where(state["open"], state["share"], 1)), state

    assert jp.Seller(Flagged(), d=1, p_max=1, horizon=5).quote([0.0]) == 0.25
