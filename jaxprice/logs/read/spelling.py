"""How people spell numbers, yes and no, and the lack of a value."""

import re
import unicodedata
from typing import NamedTuple

MARKS = (".", ",")
EMPTY = ("", "n/a", "#n/a", "nan", "null", "<na>")
# Among numbers these mean "missing" too; among texts they may be North America, or no discount.
EMPTY_AMONG_NUMBERS = ("na", "n.a", "none", "-", "--", "\u2013", "\u2014", "?")
SPREADSHEET_ERROR = re.compile(r"#(div/0!|value!|ref!|name\?|num!|null!)")
YES_NO = dict.fromkeys(
    ("yes", "y", "true", "t", "ja", "wahr", "oui", "vrai", "si", "sí", "verdadero"), 1.0
) | dict.fromkeys(("no", "n", "false", "f", "nein", "falsch", "non", "faux", "falso"), 0.0)

_CODES = "usd|eur|gbp|jpy|cny|chf|cad|aud|nzd|inr|brl|mxn|zar|sek|nok|dkk|pln|czk|huf|kr|zł|kč|rs"
_UNIT = rf"[a-z]{{0,2}}\$|[¢-¥\u20a0-\u20c0฿円元%]|{_CODES}"
_PARTS = re.compile(
    rf"(?P<sign>[-+(]?) ?(?P<before>{_UNIT})? ?(?P<inner>[-(]?)"
    r"(?P<digits>[\d.,](?:[\d.,'\u2019 ]*[\d.,])?)(?P<exponent>e[-+]?\d+)?"
    rf" ?(?P<after>{_UNIT})?(?P<end>[-)]?)"
)
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,'\u2019 ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.'\u2019 ]\d{3})+)(,\d*)?"),
}
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}


class Number(NamedTuple):
    """A text's value under each decimal mark that can read it, and the currency or % beside it."""

    by_mark: dict[str, float]
    unit: str = ""


def fold(text: str) -> str:
    """`text` without what seldom carries meaning: letter case, spare spaces and a closing full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def read_number(folded: str) -> Number:
    """`1.234` has two readings, `12,5` has one, and `twelve` has none."""
    parts = _PARTS.fullmatch(folded.replace("\u2212", "-").removeprefix("'"))
    sign = parts and _SIGNS.get(parts["sign"] + parts["inner"] + parts["end"])
    if not parts or not sign or not parts["digits"].strip(".,") or (parts["before"] and parts["after"]):
        return Number({})
    by_mark = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(parts["digits"]):
            whole, _, fraction = parts["digits"].partition(mark)
            whole = "".join(filter(str.isdigit, whole))
            by_mark[mark] = sign * float(f"{whole}.{fraction}{parts['exponent'] or ''}")
    return Number(by_mark, parts["before"] or parts["after"] or "")
