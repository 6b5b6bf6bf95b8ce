"""What a user may say about a file, and the flags that say it."""

import argparse
import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from flowshift.core.data.periods import Period, parse_period, parse_zone
from flowshift.streamer.common.buckets import Buckets

ROLES = ("period", "source", "target", "count", "stream")


@dataclass(frozen=True)
class FileOptions:
    # Each column is a name or a number from 1. Of several, the first that a file has is used.
    period_column: Sequence[str] = ()
    source_column: Sequence[str] = ()
    target_column: Sequence[str] = ()
    count_column: Sequence[str] = ()
    stream_column: Sequence[str] = ()
    no_header: bool = False
    wide: bool = False
    rows_are_targets: bool = False
    totals: Sequence[str] = ()
    sheet: str | None = None
    separator: str | None = None
    encoding: str = "utf-8-sig"
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    date_format: str | None = None
    every: str | None = None
    timezone: str = "UTC"
    skip_bad_rows: bool = False
    stream: str | None = None
    since: Period | None = None
    until: Period | None = None

    @property
    def is_wide(self) -> bool:
        return self.wide or self.rows_are_targets

    def column(self, role: str) -> Sequence[str]:
        choices: Sequence[str] = getattr(self, f"{role}_column")
        return choices


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what to read").add_argument
    add("--stream", metavar="NAME", help="only this stream; also names a file that has no streams")
    add("--since", type=_flag(parse_period), metavar="PERIOD", help="start at this period")
    add("--until", type=_flag(parse_period), metavar="PERIOD", help="stop before this period")

    add = parser.add_argument_group(
        "layout of the file", "COLUMN is a name, a number from 1, or `none`"
    ).add_argument
    purposes = {
        "period": "dates, times or period numbers; `date+time` joins two columns",
        "source": "the senders",
        "target": "the receivers",
        "count": "the amounts; with `none`, each row counts as one",
        "stream": "the names of independent streams",
    }
    for role in ROLES:
        add(f"--{role}-column", action="append", metavar="COLUMN", help=purposes[role])
    add("--no-header", action="store_true", help="the first row is data")
    add(
        "--wide", action="store_true", help="matrices: a row for each source, a column for a target"
    )
    add("--rows-are-targets", action="store_true", help="matrices the other way round")
    add("--totals", action="append", metavar="NAME", help="a total to leave out, or `none`")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--every", type=_flag(_length), metavar="LENGTH", help="pool times: 5m, 1h, 1d, 1w, 1mo")
    add("--timezone", type=_flag(_zone), metavar="ZONE", help="the clock of --every (default: UTC)")

    add = parser.add_argument_group("spelling, where it cannot be told from the file").add_argument
    add("--separator", type=_flag(_separator), metavar="SIGN", help="a character, `tab` or `space`")
    add("--encoding", type=_flag(_encoding), metavar="NAME", help="such as cp1252 (default: UTF-8)")
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="for dates such as 01/02/2024")
    add("--date-format", metavar="FORMAT", help="a strptime format, `epoch`, `excel` or `number`")
    add("--skip-bad-rows", action="store_true", help="count unreadable rows and carry on")


def file_options(arguments: argparse.Namespace) -> FileOptions:
    given = {field.name: getattr(arguments, field.name) for field in fields(FileOptions)}
    return FileOptions(**{name: value for name, value in given.items() if value is not None})


def _flag(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Have argparse show the parser's own message."""

    def checked(text: str) -> Any:
        try:
            return parse(text)
        except (ValueError, LookupError) as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def _length(text: str) -> str:
    Buckets(text)
    return text


def _zone(text: str) -> str:
    return parse_zone(text).key


def _encoding(text: str) -> str:
    "".encode(text)  # refuses codecs that are not for text
    name = codecs.lookup(text).name
    return "utf-8-sig" if name == "utf-8" else name


def _separator(text: str) -> str:
    sign = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(sign) != 1 or not sign.isascii() or sign in '"\r\n':
        raise ValueError("give one ASCII character, `tab` or `space`")
    return sign
