"""Keywords in the place of the command line's flags, in what goes in and in what is said."""

import argparse
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from flowshift.core.data.interrupts import safe_interrupts
from flowshift.core.errors import FlowError
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.validation import mistakes
from flowshift.streamer.files.options import ROLES, FileOptions, add_file_arguments, file_options

_RENAMED = {**{f"{role}_column": role for role in ROLES}, "stream": "only_stream"}
_OF_TEXT_FILES = "no_header", "sheet", "separator", "encoding"
_FLAGS = {
    _RENAMED.get(field.name, field.name): f"--{field.name.replace('_', '-')}"
    for field in fields(FileOptions)
    if field.name not in _OF_TEXT_FILES
}


def read_keywords(
    keywords: Mapping[str, Any], columns: list[str], settings: DetectorSettings
) -> tuple[FileOptions, DetectorSettings]:
    """The options go through the command line's own parser, and so get its checks."""
    parser = argparse.ArgumentParser(exit_on_error=False)
    add_file_arguments(parser)
    words = []
    for name, given in keywords.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if name in ROLES and str(value).isdecimal() and str(value) in columns:
                value = columns.index(str(value)) + 1  # to the reader, a number is a position
            if name in _FLAGS and value is not None and value is not False:
                words.append(_FLAGS[name] if value is True else f"{_FLAGS[name]}={value}")
    try:
        options = file_options(parser.parse_args(words))
    except argparse.ArgumentError as error:
        raise UserError(f"{error.argument_name}: {error.message}") from None
    return options, changed(settings, {n: v for n, v in keywords.items() if n not in _FLAGS})


def changed(settings: DetectorSettings, values: Mapping[str, Any]) -> DetectorSettings:
    for name in values.keys() - DetectorSettings.model_fields.keys():
        guesses = get_close_matches(name, [*_FLAGS, *DetectorSettings.model_fields], 1)
        hint = f"; did you mean {guesses[0]!r}?" if guesses else ""
        raise TypeError(f"there is no keyword {name!r}{hint}")
    return DetectorSettings.model_validate({**settings.model_dump(), **values})


def in_keywords(message: str) -> str:
    """For example, `--every 1h` becomes `every='1h'`."""
    names = {flag: name for name, flag in _FLAGS.items()}

    def keyword(match: re.Match[str]) -> str:
        if match[1] not in names:
            return match[0]
        return f"{names[match[1]]}={match[2]!r}" if match[2] else f"`{names[match[1]]}`"

    message = message.replace(" or --no-header if that row is data", "")
    message = message.replace("--jobs 1", "jobs=1")
    return re.sub(
        r"(--[a-z-]+)(?: (none|[\d%][\w%]*|dmy|mdy|ymd|point|comma|epoch)\b)?", keyword, message
    )


@contextmanager
def flow_errors() -> Iterator[None]:
    """Bad input raises `FlowError`, as it does in the rest of the Python interface, and an
    interrupt does not take the notebook's kernel with it."""
    try:
        with safe_interrupts():
            yield
    except UserError as error:
        raise FlowError(in_keywords(str(error))) from None
    except ValidationError as error:
        problems = (f"{name}: {why}" if name else why for name, why in mistakes(error).items())
        raise FlowError("; ".join(problems)) from None
