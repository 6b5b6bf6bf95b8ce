"""The events in a file: JSON Lines as on the topic, or a table with their fields as columns."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from flowshift.core.errors import FlowError
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.formats.streams import open_bytes, read_lines
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.sources import open_tables, plain_errors
from flowshift.streamer.files.table import NO_VALUE, Remarks, Source, Table, tidy
from flowshift.streamer.raw.events import RawEventReader
from flowshift.streamer.raw.fields import FieldReader
from flowshift.streamer.raw.settings import RawSettings
from flowshift.streamer.schemas.wanted import Getter, Getters, Picked

Place = Callable[[int], str]

_HEAD_LINES = 100
_GROUPED = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_JSON_START = re.compile(r"[\s\ufeff]*(\{|\[\s*\{)")


def holds_events(source: Source, raw: RawSettings, options: FileOptions) -> bool:
    with plain_errors(source.name):
        names = _event_fields(source, raw, options)
    if "count" in names and not (raw.weight or raw.measures or options.count_column):
        raise UserError(
            f"{source.name}: by [raw] each row would count as one, but they have a `count`; "
            "give --count-column count or --count-column none"
        )
    return bool(names)


def _event_fields(source: Source, raw: RawSettings, options: FileOptions) -> list[str]:
    """Some fields of the first event, `count` among them if it has one. Empty if there is none."""
    needed = raw.time, raw.source, raw.target
    if not _is_json(source, options):
        headers = (_header(each, needed) for each in open_tables(source, Remarks(True), options))
        return next((found[1] for found in headers if found), [])
    fields = FieldReader(dict.fromkeys(["count", *needed], Any))
    for line in islice(read_lines(source, options.encoding), _HEAD_LINES):
        for event in fields.read(line.encode())[0]:
            names = [name for name, get in fields.getters.by_name.items() if get(event) is not None]
            if set(needed) <= set(names):
                return names
    return []


def read_values(
    source: Source, reader: RawEventReader, options: FileOptions, remarks: Remarks
) -> Iterator[tuple[Iterator[tuple[Picked, int]], Place]]:
    """For each table, or the file as a whole: what each line holds, and how to name a line."""
    if _is_json(source, options):
        lines = enumerate(read_lines(source, options.encoding), 1)
        values = ((line.encode(), number) for number, line in lines if line.strip())
        yield values, partial("{}, line {}".format, source.name)
    else:
        for table in open_tables(source, remarks, options):
            yield _rows(table, reader), table.place


def _rows(table: Table, reader: RawEventReader) -> Iterator[tuple[Picked, int]]:
    raw = reader.settings
    if not any(any(cells) for _, cells in table.head):
        return
    if not (found := _header(table, (raw.time, raw.source, raw.target))):
        fields = f"{raw.time!r}, {raw.source!r} and {raw.target!r}"
        raise UserError(f"{table.name}: it lacks one of the columns {fields}, which [raw] names")
    skip, names = found
    if isinstance(rate := raw.sampling_rate, str) and rate not in names:
        table.remarks.notes[f"{table.name} has no column {rate!r}, so rates count as 1"] += 1
    given = {name: names.index(name) for name in reader.fields.types if name in names}
    getters = Getters({name: _cell(table, reader, name, at) for name, at in given.items()})
    for line, cells in islice(table.rows(), skip, None):
        cells = list(map(tidy, cells)) + [""] * (len(names) - len(cells))
        if any(cells[len(names) :]):
            table.remarks.bad_rows(partial("{}: it has too many cells".format, table.place(line)))
        elif any(cells) and cells != names:
            yield (getters, (cells,)), line


def _cell(table: Table, reader: RawEventReader, name: str, place: int) -> Getter:
    # An empty cell is a missing field, unless it is one to skip by.
    blank = "" if name in reader.settings.skip else None
    may_be_grouped = table.separator == ";" and reader.fields.types[name] is float

    def get(cells: list[str]) -> str | None:
        text = cells[place]
        if text == NO_VALUE:
            raise FlowError(f"the formula for {name!r} has no stored value")
        if may_be_grouped and _GROUPED.fullmatch(text):
            raise FlowError(f"{text} may be in thousands; save {name!r} as plain numbers")
        return text if text and text not in table.unset else blank

    return get


def _header(table: Table, needed: tuple[str, ...]) -> tuple[int, list[str]] | None:
    """How many rows it takes up with those above it, and its names."""
    rows = enumerate((list(map(tidy, cells)) for _, cells in table.head), 1)
    return next(((count, names) for count, names in rows if set(needed) <= set(names)), None)


def _is_json(source: Source, options: FileOptions) -> bool:
    with open_bytes(source) as stream:
        return bool(_JSON_START.match(stream.read(4096).decode(options.encoding, "replace")))
