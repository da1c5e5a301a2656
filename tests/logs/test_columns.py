"""Which column is for what: counts, weights, rules for a sale, and the columns that are no features."""

import numpy as np
import pandas as pd
import pytest

import jaxprice as jp

ROWS = 60
_RNG = np.random.default_rng(0)
BASE = pd.DataFrame({"age": _RNG.integers(18, 80, ROWS), "price": 5.5, "sold": np.arange(ROWS) % 2})
DAYS = pd.date_range("2030-01-13", periods=6).repeat(10)

BOOKKEEPING = {
    "n": np.arange(1, ROWS + 1),
    "shuffled": _RNG.permutation(ROWS),
    "filtered": np.sort(_RNG.choice(2 * ROWS, ROWS, replace=False)),
    "rownames": np.sort(_RNG.choice(100 * ROWS, ROWS, replace=False)),
    "customerID": _RNG.integers(1, 10**6, ROWS),
    "store_id": np.arange(ROWS) % 5,
    "person": np.arange(ROWS) // 3,
    "respondent": [f"r{row // 3}" for row in range(ROWS)],
    "ref": [f"q{row}" for row in range(ROWS)],
    "unix": 1_900_000_000 + _RNG.integers(0, 10**7, ROWS),
    "typed": DAYS,
    "iso": DAYS.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "german": DAYS.strftime("%d.%m.%Y"),
    "american": DAYS.strftime("%m/%d/%y %I:%M %p"),
    "spelled": DAYS.strftime("%a, %d %b %Y"),
    "packed": DAYS.strftime("%Y%m%d").astype(int),
    "order date": 47_000 + np.arange(ROWS) // 7,
}
FEATURES = {
    "income": np.sort(_RNG.choice(10**5, ROWS, replace=False)),
    "paid": _RNG.integers(0, 50, ROWS),
    "household": _RNG.integers(1, 7, ROWS),
    "customer": np.resize(["new", "returning"], ROWS),
    "year": 2020 + np.arange(ROWS) // 20,
    "band": np.resize(["10-20", "21-30", "1/2"], ROWS),
    "month": np.resize(["May", "June"], ROWS),
}


@pytest.fixture(params=["csv", "frame"])
def read_frame(request, read):
    if request.param == "csv":
        return lambda frame, *features, **options: read(frame.to_csv(index=False), *features, **options)
    return lambda frame, *features, **options: jp.read_log(frame, "price", "sold", *features, **options)


def test_ids_dates_and_row_numbers_are_left_out_with_one_note(read_frame):
    log = read_frame(BASE.assign(**BOOKKEEPING, **FEATURES))
    assert [feature.column for feature in log.coding] == ["age", *FEATURES]
    note, clustered = log.notes
    assert [name for name in BOOKKEEPING if repr(name) not in note] == [] and "clustered by it" in clustered


def test_a_column_that_is_asked_for_is_kept_and_one_that_is_excluded_is_not(read_frame):
    frame = BASE.assign(n=BOOKKEEPING["n"], store_id=np.arange(ROWS) % 3, junk="x")
    assert read_frame(frame, ["n"]).features == ["n"]
    log = read_frame(frame, categorical=["store_id"], exclude=["AGE", "n", "junk"])
    assert (log.features, log.notes) == (["store_id=1", "store_id=2"], ())


def test_one_refusal_lists_every_offending_column_with_the_option_that_helps(read_frame):
    frame = BASE.assign(ref=BOOKKEEPING["ref"], size=["big", *range(1, ROWS)], sold=np.arange(ROWS))
    with pytest.raises(jp.InputError) as error:
        read_frame(frame, ["age", "ref", "size"])
    sale, ref, size = str(error.value).split(" | ")
    assert all(part in sale for part in ("'sold'", "--offers", "--sold-when"))
    assert all(part in ref for part in ("'ref'", "60 different texts", "--exclude"))
    assert all(part in size for part in ("'size'", "'big'", "--categorical"))


def test_a_column_that_is_filled_only_for_sales_is_named():
    log = jp.read_log(BASE.assign(discount=np.where(BASE.sold, 2.5, np.nan)), "price", "sold")
    with pytest.raises(jp.InputError, match=r"\['discount'\].*gives the answer away.*--exclude"):
        jp.fit(log)


@pytest.mark.parametrize(
    ("answers", "rule", "sales"),
    [
        (["yy", "YN ", "ny", "nn"], "yy, yn", [1, 1, 0, 0]),
        (["a, b", "none", "c", None], ["a, b"], [1, 0, 0]),
        ([0, 3, 1, None], ">0", [0, 1, 1]),
        ([0, 3, 1, -1], " >= 1.5", [0, 1, 0, 0]),
        ([0, 3, 1, -1], "!=0", [0, 1, 1, 1]),
        ([1.0, 2.0, 3.0, 2.0], "2,3", [0, 1, 1, 1]),
        ([1, 2, 2, 1], 1, [1, 0, 0, 1]),
        ([True, False, False, True], "false", [0, 1, 1, 0]),
    ],
)
def test_sold_when(read_frame, answers, rule, sales):
    assert read_frame(pd.DataFrame({"price": 1, "sold": answers}), sold_when=rule).sales.tolist() == sales


def test_answers_that_the_rule_may_have_missed_are_pointed_out(read):
    notes = read("price,sold\n" + "1,yy\n1,nn\n" * 10 + "1,yyy\n", sold_when="yy,yn").notes
    assert "names ['yn']" in notes[0]
    assert "row 22: no other row has 'yyy'" in notes[1]


def test_offers_and_counts_multiply_and_rows_of_none_vanish(read):
    log = read("city,price,sold,n,w\nA,1,2,5,10\nB,2,0,4,1\nC,9,0,0,1\nD,9,1,1,0\n", offers="n", count="w")
    assert (log.features, log.offers, log.table_rows, log.dropped) == (["city=B"], 54, 2, 0)
    assert np.column_stack([log.prices, log.sales, log.counts]).tolist() == [
        [1, 1, 20],
        [1, 0, 30],
        [2, 0, 4],
    ]


@pytest.mark.parametrize(
    "totals",
    [
        "Total,15,10,50\n",
        ",15,10,50\n",
        "x,Total,10,50\n",
        "Subtotal,3,4,20\nSubtotal,12,6,30\nTotal,15,10,50\n",
    ],
)
def test_rows_of_totals_are_not_counted_again(read, totals):
    table = "city,price,sold,n\n" + "".join(f"A,{price},2,10\n" for price in range(1, 6))
    log = read(table + totals, [], offers="n")
    assert (log.offers, log.prices.max()) == (50, 5)
    assert log.notes[0].startswith("totals were left out: row 7")
    assert read(table + "Total,6,2,10\n", [], offers="n").offers == 60  # a brand of fuel
    assert read(table + "A,6,10,50\n", [], offers="n").offers == 100  # a control group


def test_clusters_are_told_apart_exactly(read):
    log = read(
        "who,price,sold\n1.1,2.5,1\n1.10,2.5,0\naB,2.5,1\nAb,2.5,0\n1.1,2.5,1\n,2.5,1\n", cluster="who"
    )
    assert (log.clusters.tolist(), log.features, log.dropped) == ([0, 1, 2, 3, 0], [], 1)


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("1,6,5", {"offers": "n"}, "row 3: '6' is more sales than 'n' has offers"),
        ("1,0.4,5", {"offers": "n"}, "'0.4' is not a whole number"),
        ("1,1,-5", {"weight": "n"}, "column 'n', row 3: '-5' is negative"),
        ("1,1,1e13", {"count": "n"}, "limit of 1,000,000,000,000 offers"),
        ("1,1,1", {"weight": "n", "offers": "n"}, "'n' is named twice"),
        ("1,1,1", {"weight": [1, 2]}, "weight must be a column's name"),
        ("1,yn,1", {}, r"among \['1', 'yn'\], with --sold-when"),
        ("1,yn,1", {"sold_when": "yy"}, r"names \['yy'\], but column 'sold' holds \['1', 'yn'\]"),
        ("1,yn,1", {"sold_when": ">0"}, "'yn' is not a number"),
        ("1,1,1", {"sold_when": ">many"}, "must compare with one number"),
        ("1,1,1", {"sold_when": ""}, "needs the answers that are sales"),
    ],
)
def test_bad_counts_and_rules(read, row, options, message):
    with pytest.raises(jp.InputError, match=message):
        read(f"price,sold,n\n1,1,1\n{row}\n", **options)
