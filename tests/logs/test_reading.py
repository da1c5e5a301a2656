import bz2
import gzip
import io
import lzma
import sys
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxprice as jp
from jaxprice.logs.read import limits, spelling
from jaxprice.logs.read.coding import code
from jaxprice.logs.read.reading import log_from_arrays

CLEAN = "income,city,price,sold\n1200.5,Köln,1999.99,1\n-80,Bern,5,0\n43000.25,Köln,12.5,0\n"
GERMAN = "income;city;price;sold\n1.200,5;Köln;1.999,99 €;ja\n-80;Bern;5 €;nein\n43.000,25;Köln;12,5 €;nein\n"
FRAME = pd.DataFrame(
    {
        "income": [1200.5, -80, 43000.25],
        "city": ["Köln", "Bern", "Köln"],
        "price": [1999.99, 5, 12.5],
        "sold": [True, False, False],
    }
)


def assert_clean(log):
    assert log.features == ["income", "city=Köln"]
    assert log.contexts.tolist() == [[1200.5, 1], [-80, 0], [43000.25, 1]]
    assert log.prices.tolist() == [1999.99, 5, 12.5]
    assert log.sales.tolist() == [True, False, False]
    assert log.dropped == 0


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("log.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def as_stata(frame, **options):
    frame.to_stata(file := io.BytesIO(), write_index=False, **options)
    return file.getvalue()


WRITE_TABLE = (
    '"income" "city" "price" "sold"\n"1" 1200.5 "Köln" 1999.99 TRUE\n"2" -80 "Bern" 5 FALSE\n'
    '"3" 43000.25 "Köln" 12.5 FALSE\n'
)
SAVED = {
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped({"logs/": "", "__MACOSX/._log.csv": "x", "README.txt": "x", "logs/log.csv": CLEAN}),
    "tar.gz": tarred(CLEAN.encode()),
    "old stata": as_stata(FRAME, version=114),
    "stata": as_stata(FRAME.astype({"city": "category"}), version=118),
    "packed stata": gzip.compress(as_stata(FRAME, version=117)),
    "write.table": WRITE_TABLE,
    "write.table with commas": WRITE_TABLE.replace(" ", ","),
    "a long preamble": "Terms and conditions, page 1\n" * 700 + CLEAN,
    "utf-16 without a bom": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "a total": CLEAN + "Total,,2017.49,1\n",
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "german": GERMAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": 'Offers; by price, 2024\n"two\nlines"\n\nprice,in dollars\n' + CLEAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "names": CLEAN.replace("income,city,price,sold", " INCOME ,City, Price,SOLD "),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",,\n").replace("sold,,", "sold"),
    "dollars": 'income,city,price,sold\n"$1,200.50",Köln,"$1,999.99",TRUE\n($80),Bern,5,False\n'
    '"$43,000.25",KÖLN,$12.50,no\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_read_like_clean_ones(read, form):
    assert_clean(read(SAVED[form], ["income", "city"]))


def test_dataframes_and_arrays():
    assert_clean(jp.read_log(FRAME, "price", "sold"))
    assert_clean(jp.read_log(FRAME.convert_dtypes(), "price", "sold"))
    assert_clean(log_from_arrays(FRAME[["income", "city"]], FRAME.price, FRAME.sold))
    log = log_from_arrays([[1.125, "b"], [np.nan, "a"], [3, "a"]], [1, 2, 3], [1, 0, 0])
    assert (log.features, log.contexts.tolist(), log.dropped) == (["x0", "x1=b"], [[1.125, 1], [3, 0]], 1)
    assert log_from_arrays(np.zeros((2, 0)), [1, 2], [1, 0]).contexts.shape == (2, 0)
    with pytest.raises(jp.InputError, match=r"prices must have shape \(3,\)"):
        log_from_arrays(np.zeros((3, 2)), [1, 2], [1, 0, 0])


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    FRAME.to_parquet(tmp_path / "log.parquet")
    assert_clean(jp.read_log(tmp_path / "log.parquet", "price", "sold"))


def test_workbook_with_a_cover_sheet_a_title_and_numbers_as_text(tmp_path):
    pytest.importorskip("openpyxl")
    path = tmp_path / "log.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["offers"]}).to_excel(book, sheet_name="cover")
        typed = FRAME.assign(price=["$1,999.99", 5, 12.5])
        typed.to_excel(book, sheet_name="May", startrow=2, startcol=1, index=False)
    assert_clean(jp.read_log(path, "price", "sold"))
    with pd.ExcelWriter(path, mode="a") as book:
        FRAME.assign(price=[1, "free", 2]).to_excel(book, sheet_name="June", startrow=2, index=False)
    with pytest.raises(jp.InputError, match=r"sheets \['May', 'June'\]"):
        jp.read_log(path, "price", "sold")
    with pytest.raises(jp.InputError, match="column 'price', row 5: 'free'"):
        jp.read_log(path, "price", "sold", sheet="June")


@pytest.mark.parametrize(("package", "start"), [("pyarrow.parquet", b"PAR1"), ("openpyxl", b"PK\x03\x04")])
def test_an_absent_extra_is_named(read, monkeypatch, package, start):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(jp.InputError, match=r"needs (\w+): pip install \1"):
        read(start)


def test_statas_labels_name_levels_and_its_codes_serve_as_numbers(read):
    frame = pd.DataFrame({"region": [1, 2, 2], "age": [30, 99, 41], "price": [5, 6, 7], "sold": [1, 0, 0]})
    labels = {"region": {1: "north", 2: "south"}, "age": {99: "refused"}, "sold": {0: "left", 1: "bought"}}
    log = read(content := as_stata(frame, value_labels=labels))
    assert (log.features, log.sales.tolist()) == (["region=south", "age"], [True, False, False])
    assert log.notes == ("column 'age' has labels such as 'refused', but was read as its numbers",)
    assert read(content, sold_when="left").sales.tolist() == [False, True, True]
    yes_is_1_and_no_is_2 = as_stata(frame.assign(sold=[2, 1, 1]), value_labels={"sold": {1: "Yes", 2: "No"}})
    assert read(yes_is_1_and_no_is_2).sales.tolist() == [False, True, True]


@pytest.mark.parametrize("rows", [4, 600])
@pytest.mark.parametrize(
    ("encoding", "levels"),
    [
        ("cp1252", ["Genève", "Zürich"]),
        ("cp1252", ["Maceió", "São Paulo"]),
        ("cp1252", ["Tromsø", "Århus"]),
        ("cp1252", ["a £3", "€5 off"]),
        ("utf-8", ["€", "東京"]),
    ],
)
def test_the_encoding_is_found_and_named(read, encoding, levels, rows):
    text = "city,price,sold\n" + "".join(f"{levels[row % 2]},{row}.5,1\n" for row in range(rows))
    log = read(text.encode(encoding))
    assert (list(log.coding[0].levels), log.encoding) == (levels, encoding)


def test_euros_on_every_row_are_not_cyrillic_and_a_named_encoding_overrides(read):
    assert read(("price;sold\n" + "€12;1\n" * 99).encode("cp1252")).prices[0] == 12
    log = read("city,price,sold\nŁódź,1,1\nKraków,2,0\n".encode("cp1250"), encoding="windows-1250")
    assert (log.features, log.encoding) == (["city=Łódź"], "cp1250")
    log = read(
        "city,price,sold\n{},1,1\n{},2,0\n".format("Казань", "Москва").encode("cp1251"), encoding="cp1251"
    )
    assert log.features == ["city=" + "Москва"]


def test_category_codes_are_kept_exactly(read):
    log = read("code,price,sold\n1.1,2.5,1\n1.10,2.5,0\n01,3.5,1\n1,2.5,0\nNA,1.5,1\n", categorical=["code"])
    assert (log.coding[0].levels, log.dropped) == (("01", "1", "1.1", "1.10"), 1)
    assert code(log.coding, {"code": ["1.10", "1.1"]}).tolist() == [[0, 0, 1], [0, 1, 0]]
    log = read("size,wave,price,sold\n1.50,1.0,2,1\n2.50,2.0,2,0\n", categorical=["size", "wave"])
    assert log.features == ["size=2.50", "wave=2"]
    assert code(log.coding, {"size": 2.5, "wave": "2.0"}).tolist() == [[1, 1]]


def test_long_codes_in_parquet_are_kept_exactly(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    codes = [1234567890123456, 1234567890123457, 2**60, 2**60 + 1]
    parquet.write_table(
        arrow.table({"sku": [*codes, None], "price": [1] * 5, "sold": [1] * 5}), tmp_path / "log"
    )
    log = jp.read_log(tmp_path / "log", "price", "sold", categorical=["sku"])
    assert sorted(map(int, log.coding[0].levels)) == codes
    assert len(np.unique(log.contexts, axis=0)) == 4


def test_missing_values_are_counted(read):
    log = read(CLEAN + "NA,Bern,3,1\n\n7,,n/a,1\n#DIV/0!,Genf,2,0\nExported on Monday\n")
    assert log.prices.tolist() == [1999.99, 5, 12.5]
    assert (log.dropped, log.missing) == (4, {"price": 2, "sold": 1, "income": 2, "city": 2})
    assert log.features == ["income", "city=Köln"]
    assert "4 of 7 rows" in log.notes[0]


def test_none_and_na_are_levels_of_a_text_column(read):
    log = read("region,price,sold\nEU,1,1\nNA,2,0\nNone,3,0\n")
    assert (log.features, log.dropped) == (["region=NA", "region=None"], 0)
    assert "'NA' was read as a level" in log.notes[0]


def test_a_stray_level_is_pointed_out_and_invisible_characters_make_none(read):
    log = read("city,price,sold\n" + "Bern,1,1\n" * 10 + "Bern\0,1,0\n\u200bBern,1,0\n**Bern**,1,0\n")
    assert log.coding[0].levels == ("**Bern**", "Bern")
    assert log.notes == ("column 'city', row 14: no other row has '**Bern**'; if it is a slip, correct it",)


def test_default_features_skip_a_saved_index_and_empty_columns(read):
    log = read(FRAME.assign(remark="").to_csv())
    assert_clean(log)
    assert len(log.notes) == 2


def test_categorical_numbers_and_yes_no_features(read):
    log = read("wave,member,price,sold\n1,yes,1,1\n3,No,2,0\n2,YES,3,0\n", categorical=["WAVE"])
    assert log.features == ["wave=2", "wave=3", "member"]
    assert log.contexts.tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 1]]
    assert code(log.coding, {"Member": False, "wave": 3.0}).tolist() == [[0, 1, 0]]
    with pytest.raises(jp.InputError, match="column 'wave', row 0: '4' is not among the fitted levels"):
        code(log.coding, {"member": 1, "wave": 4})


def test_three_digits_after_a_mark_are_settled_by_evidence_or_refused(read):
    unclear = "x;price;sold\n1;950;1\n2;1.200;0\n"
    with pytest.raises(jp.InputError, match=r"column 'price', row 3: '1.200' may have a decimal mark"):
        read(unclear)
    assert read(unclear, decimal=",").prices[1] == 1200
    assert read(unclear, decimal=".").prices[1] == 1.2
    assert read(unclear + "0,5;3;1\n").prices[1] == 1200
    assert read(unclear + "0.5;3;1\n").prices[1] == 1.2
    assert read(unclear.replace(";", ",")).prices[1] == 1.2


def test_a_change_of_spelling_far_down_the_file(read):
    top = "price;sold\n" + "2,5;1\n" * 500
    assert read(top + "1.200,5 €;0\n").prices[-2:].tolist() == [2.5, 1200.5]
    with pytest.raises(jp.InputError, match=r"row 502: '2.5' does not fit"):
        read(top + "2.5;0\n")
    with pytest.raises(jp.InputError, match="row 503: more cells"):
        read("title\n" + top + "2,5;0;1;1;1\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,price,sold\n", "no rows"),
        ("x,price,sold\n1,,1\n", "every row has a missing value: 1 in 'price'"),
        ("Title\nx;prices;sales\n1;2;1\n3;4;0\n", "unknown column 'price'; did you mean 'prices'"),
        ("Price,PRICE,sold\n1,2,1\n", "columns 1 and 2 are both called"),
        ("x,x,price,sold\n1,1,2,1\n", "columns 1 and 2 are both called 'x'"),
        ("Title\n\n" + CLEAN + "1,Bern,free,1\n", "column 'price', row 7: 'free' is not a number"),
        (CLEAN + "about 3,Bern,2,1\n", "column 'income', row 5: 'about 3' is not a number"),
        (CLEAN + "inf,Bern,2,1\n", "column 'income', row 5: 'inf' is not a"),
        (CLEAN + "1,Bern,-2,1\n", "row 5: '-2' is a negative price"),
        (CLEAN + "1,Bern,2,maybe\n", "column 'sold', row 5: 'maybe' is not yes or no"),
        (CLEAN + "1,Bern,2,2\n", "column 'sold', row 5: '2' is not yes or no"),
        (CLEAN + "1,Bern,1,200,1\n", "row 5: more cells than the header"),
        (CLEAN + '1,"Bern,1,1\n', "row 5: a quotation mark is never closed"),
        ("price,sold\n$1,1\n€2,0\n", r"row 3: '€2' is not in \$"),
        ("price,sold\n5%,1\n0.05,0\n", "row 3: '0.05' is not in %"),
        (b"PK\x03\x04 cut short", "as xlsx|needs openpyxl"),
        (gzip.compress(b"X\n\0\0\0\3\0\4\3\1"), r"is an R data file \(.rds"),
        (zipped({"may.csv": CLEAN, "june.csv": CLEAN}), r"2 files, \['may.csv', 'june.csv'\]"),
        (bz2.compress(CLEAN.encode())[:-9], "as bz2"),
        (lzma.compress(CLEAN.encode())[:-20], "as xz"),
        (as_stata(FRAME, version=118)[:300], "as a Stata file"),
        ("Title\n" * 3 + "1,2,3,4\n" * 300, "unknown column 'price'.* unknown column 'sold'"),
        (b"PAR1 cut short", "as Parquet|needs pyarrow"),
        (gzip.compress(CLEAN.encode())[:-9], "cannot read"),
        (b"price,sold,x\n1,1,\x81\x98\n", "name its encoding"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_files_get_one_line_that_names_the_cause(read, content, message):
    with pytest.raises(jp.InputError, match=message) as error:
        read(content)
    assert "\n" not in str(error.value)


def test_the_price_cannot_be_a_feature(read):
    with pytest.raises(jp.InputError, match="named twice"):
        read(CLEAN, ["income", "Price"])


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_ROWS", 2), ("MAX_BYTES", 50), ("MAX_FEATURES", 1), ("MAX_VALUES", 5)]
)
def test_size_limits(read, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(jp.InputError, match=f"limit (of|is) {value}"):
        read(CLEAN)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", "\u00a0,", "'."]), st.sampled_from("$€£"))
def test_formatted_amounts_read_back(cents, marks, sign):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    for written in (f"{sign}{text}", f"{text} {sign}"):
        assert spelling.read_number(spelling.fold(written)) == ({marks[1]: cents / 100}, sign)


@pytest.mark.parametrize(
    "text", ["01.02.2024", "2024-01-02", "1,23,4", "1-2", "sku12", "(5", "$", ",", "1 2"]
)
def test_what_is_no_number(text):
    assert not spelling.read_number(text).by_mark
