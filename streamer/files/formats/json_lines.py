"""JSON Lines: one object for each row."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec

from flowshift.streamer.files.formats.streams import read_blocks, read_lines
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import (
    HEAD_ROWS,
    CellBatch,
    Remarks,
    Row,
    Source,
    Table,
    cell_text,
)

_OBJECT = msgspec.json.Decoder(dict[str, Any])


class JsonLinesTable(Table):
    has_named_columns = True
    may_be_wide = False

    def __init__(self, source: Source, remarks: Remarks, options: FileOptions) -> None:
        super().__init__(source, remarks)
        self._encoding = options.encoding
        keys = [key for _, fields in islice(self._objects(), HEAD_ROWS) for key in fields]
        # An optional key may first appear far down the file.
        optional = ["stream"] if keys and "stream" not in map(str.lower, keys) else []
        self._keys = [*dict.fromkeys(keys), *optional]

    def rows(self) -> Iterator[Row]:
        yield 1, self._keys
        for line, fields in self._objects():
            yield line, [cell_text(fields.get(key)) for key in self._keys]

    def batches(self, skip: int, width: int, wanted: Sequence[int]) -> Iterator[CellBatch]:
        keys = {f"at{position}": self._keys[position] for position in wanted}
        fields = [(name, str | int | float | None, None) for name in keys]
        decoder = msgspec.json.Decoder(msgspec.defstruct("Row", fields, rename=keys, gc=False))
        for start, data in read_blocks(self.source, self._encoding, 2**23):
            lines: Sequence[int]
            texts = data.decode().removesuffix("\n").split("\n")
            try:
                lines, rows = range(start, start + len(texts)), list(map(decoder.decode, texts))
            except (msgspec.DecodeError, RecursionError):
                good = dict(self._decode(enumerate(texts, start), decoder, self.remarks))
                lines, rows = list(good), list(good.values())
            columns = {at: list(map(attrgetter(f"at{at}"), rows)) for at in wanted}
            yield CellBatch(columns, len(rows), self._placer(lines))

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Bad rows are counted by `batches` alone."""
        lines = enumerate(read_lines(self.source, self._encoding), 1)
        return self._decode(lines, _OBJECT, Remarks(self.remarks.skip_bad_rows))

    def _decode(
        self, lines: Iterable[tuple[int, str]], decoder: Any, remarks: Remarks
    ) -> Iterator[tuple[int, Any]]:
        for line, text in lines:
            try:
                if text.strip():
                    yield line, decoder.decode(text)
            except (msgspec.DecodeError, RecursionError) as error:
                problem = f"{text.strip()[:40]!r} is not a JSON object of flow fields"
                remarks.bad_rows(partial(str, f"{self.place(line)}: {problem}: {error!s:.200}"))
