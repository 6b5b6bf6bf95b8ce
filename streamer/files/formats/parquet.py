"""Parquet files."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from flowshift.streamer.files.table import BATCH_ROWS, HEAD_ROWS, Batch, Row, Table, cell_text


class ParquetTable(Table):
    row_word = "row"
    has_named_columns = True

    def rows(self) -> Iterator[Row]:
        with self._open() as file:
            yield 0, file.schema_arrow.names
            line = 0
            for batch in file.iter_batches(HEAD_ROWS, use_threads=False):
                for cells in zip(*map(_texts, batch.columns), strict=True):
                    line += 1
                    yield line, list(cells)

    def batches(self, skip: int, width: int, wanted: Sequence[int]) -> Iterator[Batch]:
        names = {position: self.head[0][1][position] for position in wanted}
        done = 0
        with self._open() as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=list(names.values())):
                columns = {position: batch[name] for position, name in names.items()}
                lines = range(done + 1, done + 1 + len(batch))
                yield Batch(columns, len(batch), self._placer(lines))
                done += len(batch)

    def _open(self) -> pq.ParquetFile:
        # Without these settings Arrow holds whole row groups, and ever more of them.
        return pq.ParquetFile(self.source.path, buffer_size=2**20, pre_buffer=False)


def _texts(column: pa.Array) -> list[str]:
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    return list(map(cell_text, column.to_pylist()))
