"""Values as JSON. NaN and the infinities become null."""

import re
from typing import Any

import msgspec

_BEYOND_ASCII = re.compile(r"[^ -~]+")


def _plain(value: Any) -> Any:
    """numpy's scalars and arrays, without importing it."""
    return value.tolist()


def to_json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_plain)


def json_line(value: object) -> str:
    r"""With spaces, and in ASCII, so that a name can neither steer a terminal nor fail to print.

    >>> print(json_line({"name": "é\x9b"}))
    {"name": "\u00e9\u009b"}
    """
    return _BEYOND_ASCII.sub(_escaped, msgspec.json.format(to_json(value), indent=0).decode())


def _escaped(found: re.Match[str]) -> str:
    return "".join(f"\\u{unit}" for unit in found[0].encode("utf-16-be").hex(" ", 2).split())
