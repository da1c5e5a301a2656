"""The largest log that is read and fitted. Past these, memory would run out before a message could."""

from jaxprice.core.errors import InputError

MAX_BYTES = 1_000_000_000  # of a file, once unpacked
MAX_ROWS = 5_000_000
MAX_FEATURES = 200  # with each dummy counted
MAX_VALUES = 50_000_000  # rows times features
MAX_ROWS_ABOVE_HEADER = 10_000
MAX_OFFERS = 10**12  # that counts add up to
FEWEST_CLUSTERS = 5  # one for each fold
MAX_LEVELS = 50  # of one text column


def require_bytes(source: object, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{source} holds more than the limit of {MAX_BYTES:,} bytes; fit a sample of it")


def require_size(rows: int, features: int = 0) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"the log has more than the limit of {MAX_ROWS:,} rows; fit a sample of it")
    if features > MAX_FEATURES:
        raise InputError(f"the log has {features:,} features, dummies included; the limit is {MAX_FEATURES}")
    if rows * features > MAX_VALUES:
        raise InputError(
            f"{rows:,} rows of {features} features pass the limit of {MAX_VALUES:,} values; fit a sample"
        )
