"""Cell records of earlier versions.

Version 1 identified all code, ours too, by digests of its source. Version 2 took code with a new digest for
the old one's if a few replications came out again, which proved nothing.
"""

from typing import Any

from jaxprice.core.digests import digest


def ids(record: dict[str, Any]) -> list[str]:
    """The further ids under which the results in the record's folder are known to stand."""
    if record["version"] < 3 and record.get("ids"):
        return []
    return [digest(record["identity"]), *record.get("ids", {}).values()]


def identity(record: dict[str, Any], d: int) -> dict[str, Any]:
    """In today's form. Version 1's is without its digests, which nothing can be compared with."""
    old = record["identity"]
    if record["version"] > 1:
        return old
    parts = {
        name: {"values": old[name]["values"], "code": {}, "revisions": {}} for name in ("policy", "market")
    }
    values = parts["policy"]["values"]
    # That release chose these finer bins by itself.
    if (
        values.get("class") == "PilotedUCB"
        and values.get("bins") is None
        and d == 0
        and old["horizon"] > 20_000
    ):
        parts["policy"]["values"] = values | {"bins": 4}
    return old | {"engine": 1} | parts
