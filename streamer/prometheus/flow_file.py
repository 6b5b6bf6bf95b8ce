"""Writes periods as a flow file, in the format that its name asks for."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from flowshift.core.data.periods import format_period
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.json_text import to_json
from flowshift.streamer.prometheus.feed import Periods
from flowshift.streamer.prometheus.readings import PeriodReading

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_COLUMNS = dict.fromkeys(["period", "source", "target", "count", "stream"], "string")


def write_flow_file(
    name: str, batches: Iterable[list[PeriodReading]], periods: Periods, has_streams: bool
) -> None:
    """`-` is standard output. A file is put in place only once it is whole."""
    kinds = _COLUMNS | {"count": "float64"}
    schema = pa.schema(list(kinds.items())[: 4 + has_streams])
    tables = (_table(batch, periods).select(schema.names) for batch in batches if batch)
    suffixes = [suffix.lower() for suffix in Path(name).suffixes]
    compression = _COMPRESSIONS.get("".join(suffixes[-1:]))
    kind = "".join(suffixes[: -1 if compression else None][-1:])
    if kind == ".xlsx" or (kind == ".parquet" and compression):
        raise UserError(f"cannot write {name}; name a .csv, .csv.gz, .jsonl or .parquet file")
    with ExitStack() as stack:
        file = stack.enter_context(_opened(name))
        if compression:
            file = stack.enter_context(pa.CompressedOutputStream(file, compression))
        if kind in (".jsonl", ".ndjson", ".json"):
            for table in tables:
                file.write(b"".join(to_json(row) + b"\n" for row in table.to_pylist()))
        elif kind == ".parquet":
            writer = stack.enter_context(pyarrow.parquet.ParquetWriter(file, schema))
            for table in tables:
                writer.write_table(table)
        else:
            separator = "\t" if kind == ".tsv" else ","
            options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
            header = f"{separator.join(schema.names)}\n".encode()  # Arrow would quote it
            for table in tables:
                file.write(header)
                pyarrow.csv.write_csv(table, file, options)
                header = b""


def _table(readings: list[PeriodReading], periods: Periods) -> Any:
    flows = [reading.flows for reading in readings]
    owners = np.arange(len(flows)).repeat([len(each.counts) for each in flows])
    names = [format_period(periods.name(reading.start)) for reading in readings]
    columns = [
        pa.array(names).take(owners),
        pa.concat_arrays([pa.array(each.sources).take(each.rows) for each in flows]),
        pa.concat_arrays([pa.array(each.targets).take(each.columns) for each in flows]),
        np.concatenate([each.counts for each in flows]),
        pa.array([reading.stream for reading in readings]).take(owners),
    ]
    return pa.table(columns, list(_COLUMNS))


@contextmanager
def _opened(name: str) -> Iterator[Any]:
    if name == "-":
        yield sys.stdout.buffer
        return
    path = Path(name)
    is_device = path.exists() and not path.is_file()
    path = path if is_device else path.resolve()
    draft = path.parent / f".{path.name}.{os.getpid()}"
    try:
        with (path if is_device else draft).open("wb") as file:
            yield file
        if not is_device:
            draft.replace(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot write {name}: {error.strerror or error}") from error
    finally:
        if not is_device and draft.exists():
            draft.unlink()
