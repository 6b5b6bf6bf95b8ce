"""From the paths that a user gives to open tables."""

import os
import re
import shutil
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile

import pyarrow as pa

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.formats.columnar import ArrowTable, ParquetTable
from flowshift.streamer.files.formats.delimited import DelimitedTable
from flowshift.streamer.files.formats.json_lines import JsonLinesTable
from flowshift.streamer.files.formats.streams import COMPRESSIONS, open_bytes, read_lines
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import HEAD_ROWS, Remarks, Source, Table

_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx", ".xlsm", *_JSON_SUFFIXES}
_HIDDEN = (".", "_", "~$")  # also the markers of Spark and the lock files of Excel
_UNREADABLE = {
    b"\x1f\x8b": "it is gzipped; name it *.gz, or pipe it through zcat",
    b"\xd0\xcf\x11\xe0": "it is an old or encrypted Excel file; save it as xlsx or CSV",
}
# How a text begins that has lines which would pass for flows, though they are none.
_PREAMBLE = r"([ \t]*(([%#]|//).*)?\n)*[ \t]*"
_GRAPHS = {
    "Matrix Market": r"\s*%%?MatrixMarket",
    "Pajek": _PREAMBLE + r"\*(network|vertices)\s",
    "GML": _PREAMBLE + r'(\w+\s+("[^"]*"|[\d.]+)\s+)*graph\s*\[',
    "GraphML": r"\s*(?=<)(?s:.*)<graphml",
    "GEXF": r"\s*(?=<)(?s:.*)<gexf",
}
_EDGES = "save its edges as CSV, GraphML or GEXF"
_FOREIGN = {
    _PREAMBLE + r"(strict\s+)?(di)?graph\b[^\n,;{]*\s*\{": f"it is Graphviz's DOT; {_EDGES}",
    r"(c( .*)?\n+)*p [a-z]+ \d+ \d+\s": f"it is a DIMACS graph; {_EDGES}",
    r"dl[\s,]+(n[rm]?\s*=|format)": f"it is UCINET's DL; {_EDGES}",
    r"nodedef>": f"it is a GDF graph; {_EDGES}",
    r"\s*<(\?xml|!doctype|html)": "it is XML or HTML; save the table as CSV or xlsx",
    r"\s*\[\s*[{\]]": "this is a JSON array; write one object on each line, as `jq -c '.[]'` does",
    r"Date (first seen|flow start) .*\n[^,;|\t\n]+\n": "it is nfdump's display, which rounds "
    "and joins its columns; export it with nfdump -o csv",
}


def list_sources(
    paths: Sequence[str | Path | Source], remarks: Remarks, stack: ExitStack
) -> list[Source]:
    """Each file once. Pipes are copied to a temporary file, which lasts as long as `stack`."""
    sources: dict[Path, Source] = {}
    for given in paths:
        path = Path(name := str(given))
        if isinstance(given, Source):  # listed before, as a pipe can be only once
            found = [given]
        elif name != "-" and path.is_dir():
            found = [Source(str(file), file) for file in _files_in(path, remarks)]
            if not found:
                raise UserError(f"{name}: the folder has no CSV, JSON Lines, Parquet or xlsx file")
        elif name != "-" and path.is_file():
            found = [Source(name, path)]
        else:
            found = [_spool(name, stack)]
        for source in found:
            sources.setdefault(source.path.resolve(), source)
    return list(sources.values())


def open_tables(source: Source, remarks: Remarks, options: FileOptions) -> Iterator[Table]:
    if source.table is not None:
        yield ArrowTable(source, remarks)
        return
    with open_bytes(source) as stream:
        start = stream.read(4)
    if start == b"PAR1":
        yield ParquetTable(source, remarks)
    elif start == b"PK\x03\x04":
        # Its library takes a good part of a small replay's time to load.
        from flowshift.streamer.files.formats.workbook import open_sheets

        yield from open_sheets(source, remarks, options)
    elif advice := _UNREADABLE.get(start) or _UNREADABLE.get(start[:2]):
        raise UserError(f"{source.name}: {advice}")
    else:
        yield _open_text(source, remarks, options)


def _open_text(source: Source, remarks: Remarks, options: FileOptions) -> Table:
    lines = islice(read_lines(source, options.encoding), HEAD_ROWS)
    start, suffix = "".join(line[:1000] for line in lines), _suffix(source.path)
    for form, pattern in _GRAPHS.items():
        if re.match(pattern, start, re.IGNORECASE) or (form, suffix) == ("Matrix Market", ".mtx"):
            from flowshift.streamer.files.formats.graphs import open_graph

            return open_graph(form, source, remarks, options.encoding)
    for pattern, advice in _FOREIGN.items():
        if re.match(pattern, start, re.IGNORECASE):
            raise UserError(f"{source.name}: {advice}")
    if suffix in _JSON_SUFFIXES or (suffix not in _TABLE_SUFFIXES and start.lstrip()[:1] == "{"):
        return JsonLinesTable(source, remarks, options)
    return DelimitedTable(source, remarks, options)


@contextmanager
def plain_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{error.filename or name}: {error.strerror or error}") from None
    except pa.ArrowException as error:
        raise UserError(f"{name}: it cannot be read: {error!s:.300}") from None
    except sqlite3.OperationalError as error:
        raise UserError(f"cannot sort the input on disk: {error}; TMPDIR says where") from None


def _suffix(path: Path) -> str:
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in COMPRESSIONS else suffix


def _files_in(folder: Path, remarks: Remarks) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise error

    files, links = [], []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]
        files += [Path(parent, name) for name in names if not name.startswith(_HIDDEN)]
        links += [name for name in folders if Path(parent, name).is_symlink()]
    others = sorted(links + [file.name for file in files if _suffix(file) not in _TABLE_SUFFIXES])
    if others:
        remarks.notes[f"{folder}: passed over {', '.join(others):.200}"] += 1
    return sorted(file for file in files if _suffix(file) in _TABLE_SUFFIXES)


def _spool(name: str, stack: ExitStack) -> Source:
    with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as pipe:
        copy = stack.enter_context(NamedTemporaryFile(prefix="flowshift-"))  # noqa: SIM115
        shutil.copyfileobj(pipe, copy)
    copy.flush()
    return Source("standard input" if name == "-" else name, Path(copy.name))
