"""A simulation as the files that `replay` reads."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from flowshift.core.data.periods import format_period
from flowshift.streamer.simulation.stream import Simulation

BATCH_ROWS = 200_000


def write_flows(
    simulation: Simulation, file: Any, as_parquet: bool, on_period: Callable[[int], object]
) -> None:
    """One row for each pair that has flow, to a binary file."""
    is_numbered = isinstance(simulation.periods[0], int)
    text = pa.string()
    period_type = pa.int64() if is_numbered else text
    schema = pa.schema({"period": period_type, "source": text, "target": text, "count": "float64"})
    if as_parquet:
        writer = pyarrow.parquet.ParquetWriter(file, schema)
    else:
        file.write(f"{','.join(schema.names)}\n".encode())  # Arrow would quote the header
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        writer = pyarrow.csv.CSVWriter(file, schema, write_options=options)
    names: list[Any] = []
    waiting, waiting_rows = [], 0
    with writer:
        periods = zip(simulation.periods, simulation.flows, strict=True)
        for done, (period, flows) in enumerate(periods, 1):
            names = names or [pa.array(flows.sources), pa.array(flows.targets)]
            used = np.flatnonzero(flows.counts)
            label = pa.repeat(pa.scalar(format_period(period), period_type), len(used))
            ends = names[0].take(flows.rows[used]), names[1].take(flows.columns[used])
            waiting.append(pa.record_batch([label, *ends, flows.counts[used]], schema))
            waiting_rows += len(used) + 1
            if waiting_rows >= BATCH_ROWS or done == len(simulation.periods):
                writer.write_table(pa.Table.from_batches(waiting))
                waiting, waiting_rows = [], 0
            on_period(done)


def write_truth(simulation: Simulation, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["period", "end", "what"])
        for first, last, kind, what in simulation.changes:
            end = "" if last is None else format_period(simulation.periods[last])
            writer.writerow([format_period(simulation.periods[first]), end, f"{kind}: {what}"])
