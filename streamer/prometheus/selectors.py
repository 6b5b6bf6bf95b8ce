"""Label filters as users type them, and as PromQL that holds their text as text."""

import ast
import re
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from flowshift.streamer.common.json_text import to_json

_QUOTED = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`"""
_HEAD = rf"""\s*({_QUOTED}|[^\s=!~,{{}}"'`]+)\s*(=~|!~|!=|=)\s*"""
_MATCHER = re.compile(rf"{_HEAD}({_QUOTED})\s*(?:,\s*|\Z)")
_UNQUOTED = re.compile(rf"""{_HEAD}(?![\s"'`=~])(.*?)\s*""", re.S)
_SELECTOR = re.compile(r"""\s*([^\s{}()\[\]"]+)\s*(?:\{(.*)\}\s*)?""", re.S)


class Matcher(NamedTuple):
    label: str
    operator: str
    value: str

    def __str__(self) -> str:
        is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", self.label)
        return (
            f"{self.label if is_plain else _quote(self.label)}{self.operator}{_quote(self.value)}"
        )


def parse_filter(text: str) -> list[Matcher]:
    """PromQL's matchers, or a single one whose value is taken as it stands.

    >>> print(*parse_filter('code!~"5..", job="a"'), *parse_filter('path=/say "hi"'))
    code!~"5.." job="a" path="/say \\"hi\\""
    """
    if bare := _UNQUOTED.fullmatch(text):
        if not re.search(rf",{_HEAD}", bare[3]):
            return [Matcher(_unquote(bare[1]), bare[2], bare[3])]
    elif not _MATCHER.sub("", text).strip():
        found = _MATCHER.findall(text)
        return [Matcher(_unquote(label), sign, _unquote(value)) for label, sign, value in found]
    raise ValueError(f'{text!r} is not a filter such as job="web" or code!~"5..",method="GET"')


def parse_metric(text: str) -> list[Matcher]:
    """A metric's name, perhaps with filters in braces. The name comes first."""
    if not (parts := _SELECTOR.fullmatch(text)):
        raise ValueError(
            f"{text!r} is not a counter's name, with or without filters in braces; "
            "flowshift works out increases and sums by itself"
        )
    return [Matcher("__name__", "=", parts[1]), *parse_filter(parts[2] or "")]


def selector(matchers: Iterable[Matcher]) -> str:
    return "{" + ",".join(map(str, matchers)) + "}"


def _quote(text: str) -> str:
    return to_json(text).decode()  # PromQL knows all of JSON's escapes


def _unquote(text: str) -> str:
    if text[0] not in "\"'":
        return text.strip("`")
    try:
        with warnings.catch_warnings(action="ignore"):  # \d and \. stay as they are
            return str(ast.literal_eval(text))
    except SyntaxError:
        raise ValueError(f"{text} has a broken escape") from None
