"""JSON Lines: one object for each row."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec

from flowshift.streamer.errors import UserError
from flowshift.streamer.files.formats.streams import read_lines
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import (
    BATCH_ROWS,
    HEAD_ROWS,
    Batch,
    Remarks,
    Row,
    Source,
    Table,
    cell_text,
)

_BATCH_CHARACTERS = 2**23
_OBJECT = msgspec.json.Decoder(dict[str, Any])
_FAULTS = (msgspec.DecodeError, RecursionError)


class JsonLinesTable(Table):
    has_named_columns = True

    def __init__(self, source: Source, remarks: Remarks, options: FileOptions) -> None:
        super().__init__(source, remarks)
        self._encoding = options.encoding
        if options.wide or options.rows_are_targets:
            raise UserError(f"{self.name}: JSON Lines cannot be read as matrices")

    def rows(self) -> Iterator[Row]:
        if self._sample:
            yield 1, self._keys
        for line, fields in self._objects(self._lines()):
            yield line, [cell_text(fields.get(key)) for key in self._keys]

    def batches(self, skip: int, width: int, wanted: Sequence[int]) -> Iterator[Batch]:
        keys = {f"at{position}": self._keys[position] for position in wanted}
        fields = [(name, str | int | float | None, None) for name in keys]
        decoder = msgspec.json.Decoder(msgspec.defstruct("Row", fields, rename=keys, gc=False))
        rows, lines, size = [], [], 0
        for line, text in self._lines():
            try:
                rows.append(decoder.decode(text))
                lines.append(line)
            except _FAULTS as error:
                self._refuse(line, text, error)
            size += len(text)
            if len(rows) == BATCH_ROWS or size > _BATCH_CHARACTERS:
                yield self._batch(rows, lines, wanted)
                rows, lines, size = [], [], 0
        yield self._batch(rows, lines, wanted)

    def _batch(self, rows: list[Any], lines: list[int], wanted: Sequence[int]) -> Batch:
        columns = {at: list(map(attrgetter(f"at{at}"), rows)) for at in wanted}
        return Batch(columns, len(rows), self._placer(lines))

    def _lines(self) -> Iterator[tuple[int, str]]:
        lines = enumerate(read_lines(self.source, self._encoding), 1)
        return ((line, text) for line, text in lines if not text.isspace())

    @cached_property
    def _sample(self) -> list[tuple[int, dict[str, Any]]]:
        return list(self._objects(islice(self._lines(), HEAD_ROWS)))

    def _objects(self, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, text in lines:
            try:
                yield line, _OBJECT.decode(text)
            except _FAULTS as error:
                if not self.remarks.skip_bad_rows:  # otherwise it is counted when read again
                    self._refuse(line, text, error)

    @cached_property
    def _keys(self) -> list[str]:
        keys = list(dict.fromkeys(key for _, fields in self._sample for key in fields))
        # An optional key may first appear far down the file.
        return keys if "stream" in map(str.lower, keys) else [*keys, "stream"]

    def _refuse(self, line: int, text: str, error: Exception) -> None:
        if line == 1 and text.lstrip().startswith("["):
            raise UserError(
                f"{self.place(line)}: this is a JSON array; write one object on each line, "
                "as `jq -c '.[]'` does"
            )
        problem = f"{text.strip()[:40]!r} is not a JSON object of flow fields: {error!s:.200}"
        self.remarks.bad_rows(lambda: f"{self.place(line)}: {problem}")
