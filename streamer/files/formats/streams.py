"""Opening a file that may be compressed, as bytes or as lines of text."""

import io
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from flowshift.streamer.errors import UserError
from flowshift.streamer.files.table import Source
from flowshift.streamer.records.limits import MAX_RECORD_BYTES

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def open_bytes(source: Source) -> Any:
    compression = COMPRESSIONS.get(source.path.suffix.lower())
    return pa.input_stream(source.path, compression=compression)


def read_lines(source: Source, encoding: str) -> Iterator[str]:
    """The lines with their ends. One that never ends is refused before it fills the memory."""
    # Bytes that are not text come through as surrogates, so that the message can name their line.
    with io.TextIOWrapper(open_bytes(source), encoding, "surrogateescape", newline="") as text:
        number = 0
        try:
            while line := text.readline(MAX_RECORD_BYTES):
                number += 1
                if len(line) == MAX_RECORD_BYTES:
                    raise UserError(
                        f"{source.name}, line {number}: "
                        f"it is over the limit of {MAX_RECORD_BYTES:,} characters"
                    )
                if not line.isascii():
                    line.encode()
                yield line
        except UnicodeError:
            raise UserError(
                f"{source.name}, line {max(number, 1)}: this is not {encoding.removesuffix('-sig')}"
                " text; name the encoding, such as --encoding cp1252 or --encoding utf-16"
            ) from None
