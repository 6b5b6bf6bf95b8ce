"""What the sections of the settings share: forms of a length of time, and words for mistakes."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from flowshift.core.data.durations import Duration
from flowshift.core.data.periods import parse_zone
from flowshift.streamer.common.buckets import Buckets

_AS_WRITTEN = next(part for part in get_args(Duration) if isinstance(part, BeforeValidator))
DurationOrZero = Annotated[timedelta, _AS_WRITTEN, Field(ge=timedelta(0))]


def _in_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return float(value)
    return TypeAdapter(Duration).validate_python(value).total_seconds()


# A number of seconds, which may also be written as a duration.
Seconds = Annotated[float, BeforeValidator(_in_seconds)]


def _period_length(every: str) -> str:
    Buckets(every)
    return every


PeriodLength = Annotated[str, AfterValidator(_period_length)]
ZoneName = Annotated[str, AfterValidator(lambda name: parse_zone(name).key)]


def check_http_address(text: str) -> str:
    text = text.strip()
    with suppress(ValueError):
        parts = urlsplit(text)
        is_http = parts.scheme in ("http", "https")
        if is_http and parts.hostname and parts.port != 0 and text.isprintable():
            return text
    raise ValueError("must be an address such as https://host:port/path")


NO_SUCH_SETTING = "there is no such setting"
_SHOULD = "Input should be "
_A_TIME = f"{_SHOULD}a time such as 90s, 5m or 30d"
_WORDS = {
    "extra_forbidden": NO_SUCH_SETTING,
    "int_from_float": f"{_SHOULD}a whole number",
    "int_parsing": f"{_SHOULD}a whole number",
    "time_delta_parsing": _A_TIME,
    "time_delta_type": _A_TIME,
}
# How pydantic names each form that it tried, of a setting that has several.
_FORM = re.compile(r"constrained-\w+|[\w-]+\[.*\]")


def mistakes(error: ValidationError) -> dict[str, str]:
    """One message for each wrong setting, by its dotted name. None shows a value."""
    found: defaultdict[str, list[str]] = defaultdict(list)
    for each in error.errors(include_input=False):
        name = ".".join(part for part in map(str, each["loc"]) if not _FORM.fullmatch(part))
        message = _WORDS.get(each["type"], each["msg"]).removeprefix("Value error, ")
        message = message.replace(repr(timedelta(0)), "0s")
        found[name].append(message.removeprefix(_SHOULD) if found[name] else message)
    return {name: ", or ".join(messages) for name, messages in found.items()}
