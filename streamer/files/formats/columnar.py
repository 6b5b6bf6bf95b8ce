"""Typed columns: Parquet files, and Arrow tables in memory."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.cells import arrow_texts
from flowshift.streamer.files.table import HEAD_ROWS, CellBatch, Row, Table

_BATCH_ROWS = 400_000  # each distinct name is checked once in each batch
_TEXTS = pa.string(), pa.large_string()
_CODED = pa.dictionary(pa.int32(), pa.string())


class ArrowTable(Table):
    row_word = "row"
    has_named_columns = True

    def rows(self) -> Iterator[Row]:
        """A nested column is blank."""
        yield 0, self._schema.names
        flat = [at for at, field in enumerate(self._schema) if not pa.types.is_nested(field.type)]
        for lines, columns in self._columns(HEAD_ROWS, flat):
            texts = [[""] * len(lines)] * len(self._schema)
            for at, column in columns.items():
                texts[at] = arrow_texts(column)
            yield from zip(lines, map(list, zip(*texts, strict=True)), strict=True)

    def batches(self, skip: int, width: int, wanted: Sequence[int]) -> Iterator[CellBatch]:
        for field in map(self._schema.field, wanted):
            if pa.types.is_nested(field.type):
                raise UserError(f"{self.name}: the column {field.name!r} is nested, not one value")
        for lines, columns in self._columns(_BATCH_ROWS, wanted):
            yield CellBatch(columns, len(lines), self._placer(lines))

    def _columns(self, size: int, wanted: Sequence[int]) -> Iterator[tuple[range, dict[int, Any]]]:
        lines = range(1, 1)
        for batch in self._read(size, wanted):
            lines = range(lines.stop, lines.stop + len(batch))
            yield lines, dict(zip(wanted, map(_plain, batch.columns), strict=True))

    @cached_property
    def _schema(self) -> pa.Schema:
        return self.source.table.schema

    def _read(self, size: int, wanted: Sequence[int]) -> Iterator[pa.RecordBatch]:
        yield from self.source.table.select(wanted).to_batches(size)


class ParquetTable(ArrowTable):
    @cached_property
    def _schema(self) -> pa.Schema:
        """With what Parquet's own types say, and Arrow's leave out."""
        with self._open() as file:
            leaves = {leaf.path: leaf for leaf in file.schema}
            return pa.schema(_true_field(f, leaves.get(f.name)) for f in file.schema_arrow)

    def _read(self, size: int, wanted: Sequence[int]) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(map(self._schema.field, wanted))
        with self._open() as file:
            coded = _repetitive(file.metadata) & {f.name for f in schema if f.type in _TEXTS}
        schema = pa.schema(f.with_type(_CODED) if f.name in coded else f for f in schema)
        with self._open(read_dictionary=coded) as file:
            for batch in file.iter_batches(size, columns=schema.names, use_threads=False):
                yield batch.select(schema.names).cast(schema)

    def _open(self, **more: Any) -> Any:
        from pyarrow.parquet import ParquetFile

        # Without these settings Arrow holds whole row groups, and ever more of them.
        settings = {"buffer_size": 2**20, "pre_buffer": False, **more}
        return ParquetFile(self.source.path, coerce_int96_timestamp_unit="us", **settings)


def _repetitive(metadata: Any) -> set[str]:
    """The columns that are little more than numbers in a dictionary, and quickest read as such."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    parts = [group.column(at) for group in groups for at in range(group.num_columns)]
    others = (
        part
        for part in parts
        if not part.has_dictionary_page or part.total_uncompressed_size > 3 * part.num_values + 1000
    )
    return {part.path_in_schema for part in parts} - {part.path_in_schema for part in others}


def _true_field(field: pa.Field, leaf: Any) -> pa.Field:
    if leaf and leaf.physical_type == "INT96":  # an instant, as Spark and Hive write it
        return field.with_type(pa.timestamp("us", field.type.tz or "UTC"))
    return field.with_type(pa.uuid()) if leaf and leaf.logical_type.type == "UUID" else field


def _plain(column: pa.Array) -> pa.Array:
    """In a type that Arrow's functions take."""
    if pa.types.is_dictionary(column.type) and column.type.value_type not in _TEXTS:
        column = column.dictionary_decode()
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column
