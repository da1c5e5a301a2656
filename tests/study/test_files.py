"""Study files, `name:key=value` texts and grids. Nothing here compiles a simulation."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxprice as jp
from jaxprice.core.encoding import encode
from jaxprice.logs.fit.market import FittedMarket
from jaxprice.study import spelling
from tests.study.support import ROOT

CLEAN = """\
market = ["smooth"]
horizon = [1000000]
seeds = 8

[[policy]]
name = "lpsp"
beta = [2.0]
"""


def load(tmp_path, text):
    path = tmp_path / "study.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return jp.Study.load(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("market", "\ufeffmarket"),
        ("\n", "\r\n"),
        ("[1000000]", "1e6"),
        ("[2.0]", "2"),
        ('["smooth"]', '"smooth"'),
        ("seeds = 8", "seeds = 8.0\nversion = 1"),
        ("[[policy]]", "[policy]"),
        ('[[policy]]\nname = "lpsp"\nbeta = [2.0]', 'policy = "lpsp: beta = 2"'),
    ],
)
def test_other_spellings_read_like_the_clean_file(tmp_path, old, new):
    assert load(tmp_path, CLEAN.replace(old, new)).cells == load(tmp_path, CLEAN).cells


def test_the_python_twin_has_the_same_cells(tmp_path):
    twin = jp.Study("smooth", {"name": "lpsp", "beta": np.array([2])}, 10**6, seeds=8)
    from_objects = jp.Study(jp.markets.get("smooth"), jp.LPSP(beta=2), 10**6, seeds=8)
    assert twin.cells == load(tmp_path, CLEAN).cells
    assert from_objects.cells[0].id == twin.cells[0].id


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "sedes", "unknown key 'sedes'; did you mean 'seeds'"),
        ("beta", "betta", "'betta'; did you mean 'beta'"),
        ("seeds = 8", 'seeds = "many"', "seeds must be a number"),
        ("seeds = 8", "seeds = [1, 2]", "seeds must be a number"),
        ("seeds = 8", "seeds = 0", "seeds must be at least 1"),
        ("seeds = 8", "float64 = 1", "float64 must be true or false"),
        ("seeds = 8", "version = 2", "format version 2"),
        ("[1000000]", "10.5", "horizon must be a whole number"),
        ("[1000000]", "[]", "horizon is an empty list"),
        ("horizon = [1000000]", "", "'horizon' is missing"),
        ("[2.0]", "true", "beta must be a number"),
        ("[2.0]", "2000-01-01", "beta must be a number"),
        ("[2.0]", "0.5", "beta must be at least 1"),
        ("[2.0]", "2\nseeds = 4", "seeds must stand above"),
        ("[2.0]", f"{[*range(200)]}\nC1 = {[*range(300)]}", "60,000 cells.*C1 has 300 values"),
        ("[2.0]", '2\nmarkets = "smoth"', "did you mean 'smooth'"),
        ("[2.0]", '"market.nois"', "did you mean 'noise'"),
        ("[2.0]", '2\nlabel = "a\\nb"', "label must be one line"),
        ('name = "lpsp"', "name = 3", "name must be text"),
        ('name = "lpsp"', "", "needs the key 'name'"),
        ('"lpsp"', '"lpsp:C1"', "expected lpsp:key=value"),
        ('"lpsp"', '"lpsp:beta=4"', "beta is given twice"),
        ('"lpsp"', '"absent_module:Policy"', "cannot import"),
        ('"lpsp"', '"tuned.json"', "no policy file 'tuned.json'"),
        ('"smooth"', '"math:pi"', "must be a BaseMarket"),
        ("= 8", "8", "not valid TOML.*line 3"),
    ],
)
def test_a_bad_file_is_refused_in_one_line_that_names_the_key(tmp_path, old, new, message):
    with pytest.raises(jp.InputError, match=message) as raised:
        _ = load(tmp_path, CLEAN.replace(old, new)).cells
    assert "\n" not in str(raised.value)


def test_labels_that_look_alike_are_alike():
    typed = [{"name": "uniform", "label": label} for label in ("caf\u00e9 1", "cafe\u0301\u00a01")]
    assert [cell.policy for cell in jp.Study("smooth", typed, 10).cells] == ["caf\u00e9 1"]


def test_saved_policies_and_markets_are_found_beside_the_study(tmp_path):
    stored = {"format": "jaxprice-policy", "version": 1, "policy": encode(jp.LPSP(beta=3, C1=0.25))}
    (tmp_path / "tuned.json").write_text(json.dumps(stored))
    laws = {"contexts": jp.contexts.Empirical([[0.0], [1.0]]), "noise": jp.noise.Gaussian(0.3)}
    FittedMarket([0.5], p_max=3.0, coding=[("size", None)], **laws).save(tmp_path / "shop.json")
    (task,) = load(tmp_path, 'market = "shop.json"\npolicy = "tuned.json:beta=4"\nhorizon = 10').tasks
    assert (task.policy.beta, task.policy.C1, task.market.p_max) == (4, 0.25, 3)


def test_another_encoding_is_refused(tmp_path):
    with pytest.raises(jp.InputError, match="not UTF-8"):
        load(tmp_path, CLEAN.encode("utf-16"))


def test_options_are_parsed_by_type():
    text = "pkg.mod:Mine:a=1e3, b=.5,c=True,d=none,e=[1,[2,3]],f=text,g={name='Gaussian',scale=2}"
    table = {"name": "Gaussian", "scale": 2}
    expected = dict(a=1000.0, b=0.5, c=True, d=None, e=[1, [2, 3]], f="text", g=table)
    assert spelling.parse(text) == ("pkg.mod:Mine", expected)
    assert spelling.parse("pkg.mod:Mine") == ("pkg.mod:Mine", {})


def test_grids_multiply_and_theta_is_one_vector():
    markets = [
        {"name": "smooth", "d": [1, 3], "noise_scale": [1, 2]},
        {"name": "kinked", "theta": [0.1, 0.2]},
    ]
    study = jp.Study(markets, {"name": "fixed", "label": "flat", "price": [0.5, 1]}, [10, 20])
    assert len(study.cells) == 5 * 2 * 2 == len({cell.id for cell in study.cells})
    built = {(task.cell.market, task.cell.policy): task for task in study.tasks}
    task = built["smooth:d=3,noise_scale=2", "flat:price=0.5"]
    assert (task.market.d, task.market.noise.scale, task.policy.price) == (3, 2, 0.5)
    assert built["kinked:theta=[0.1,0.2]", "flat:price=1"].market.theta.tolist() == [0.1, 0.2]


def test_laws_are_written_as_tables():
    parts = [{"name": "gaussian", "scale": 0.1}, {"name": "Uniform"}]
    noise = {"name": "Mixture", "components": parts, "weights": [0.25, 0.75]}
    market = jp.Study({"name": "smooth", "noise": noise}, "uniform", 10).tasks[0].market
    assert market.noise.components[0].scale == 0.1
    assert market.noise.weights.tolist() == [0.25, 0.75]


def test_values_come_from_each_market():
    capped = {"name": "lpsp", "beta": {"from": "market.noise.smoothness", "at_most": 6}}
    study = jp.Study(["kinked", "smooth", "logistic"], capped, 10)
    assert [task.policy.beta for task in study.tasks] == [1, 4, 6]
    assert not any(cell.informed for cell in study.cells)
    assert jp.Study("smooth", "fixed:price=market.intercept", 10).cells[0].informed
    with pytest.raises(jp.InputError, match=r"infinite.*at_most"):
        _ = jp.Study("logistic", "lpsp:beta=market.noise.smoothness", 10).cells


def test_one_label_may_mean_another_policy_on_each_market():
    tuned = [
        {"name": f"fixed:price={p}", "label": "tuned", "markets": m} for p, m in ((1, "smooth"), (2, "fan"))
    ]
    study = jp.Study(["smooth:d=1", "fan", "kinked"], tuned, 10)
    assert [(t.cell.market, t.cell.policy, t.policy.price) for t in study.tasks] == [
        ("smooth:d=1", "tuned", 1),
        ("fan", "tuned", 2),
    ]
    with pytest.raises(jp.InputError, match="two different cells are called tuned on smooth"):
        _ = jp.Study("smooth", [tuned[0], tuned[1] | {"markets": "smooth"}], 10).cells
    assert len(jp.Study("smooth", ["uniform", "uniform"], [10, 1e1]).cells) == 1


def test_a_study_file_of_version_1_still_opens():
    study = jp.Study.load(Path(__file__).parent / "data" / "study-v1.toml")
    assert [str(cell) for cell in study.cells[:4:2]] == [
        "flat:price=0.5 on kinked at T = 100",
        "flat:price=1 on kinked at T = 100",
    ]
    assert (len(study.cells), study.seeds, study.seed) == (6, 3, 5)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.toml")), ids=lambda path: path.stem)
def test_the_examples_resolve(path):
    assert len(jp.Study.load(path).cells) > 1
