"""Opening a file that may be compressed, as bytes or as lines of text."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.table import Source
from flowshift.streamer.records.limits import MAX_RECORD_BYTES

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
BLOCK_SIZE = 2**22  # bytes
SMALL_BLOCK = 2**14  # for those who may want only the first lines

Block = tuple[int, bytes]  # the number of its first line, and whole lines of UTF-8


def open_bytes(source: Source) -> Any:
    compression = COMPRESSIONS.get(source.path.suffix.lower())
    return pa.input_stream(source.path, compression=compression)


def read_blocks(source: Source, encoding: str, size: int = 0) -> Iterator[Block]:
    """The text, with a line feed for whatever ends a line in the file."""
    line, data = 1, b""
    try:
        for data in _whole_lines(source, encoding, size or BLOCK_SIZE):
            if line == 1:
                data = data.removeprefix(codecs.BOM_UTF8)
            if b"\r" in data:
                data = _with_line_feeds(data)
            if not data.isascii():
                data.decode()
            yield line, data
            line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    except OverflowError:
        problem = f"it is over the limit of {MAX_RECORD_BYTES:,} bytes"
        raise UserError(f"{source.name}, line {line}: {problem}") from None
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError) and error.encoding == "utf-8":
            line += data.count(b"\n", 0, error.start)
        raise UserError(
            f"{source.name}, line {line}: this is not {encoding.removesuffix('-sig')} text; "
            "name the encoding, such as --encoding cp1252 or --encoding utf-16"
        ) from None


def read_lines(source: Source, encoding: str) -> Iterator[str]:
    for _, data in read_blocks(source, encoding, SMALL_BLOCK):
        yield from io.StringIO(data.decode())


def _whole_lines(source: Source, encoding: str, size: int) -> Iterator[bytes]:
    """A line that never ends is refused before it fills the memory."""
    with open_bytes(source) as stream:
        parts: Iterator[bytes] = iter(partial(stream.read, size), b"")
        if encoding != "utf-8-sig":  # what is not text stays so, for the message to name its line
            texts = codecs.iterdecode(parts, encoding, "surrogateescape")
            parts = (text.encode(errors="surrogatepass") for text in texts)
        begun = bytearray()
        for part in parts:
            # A carriage return at the very end may be half of a line's end.
            if end := part.rfind(b"\n") + 1 or part.rfind(b"\r", 0, -1) + 1:
                yield b"".join([begun, memoryview(part)[:end]])
                begun.clear()
            begun += part[end:]
            if len(begun) > MAX_RECORD_BYTES:
                raise OverflowError
        if begun:
            yield bytes(begun)


def _with_line_feeds(data: bytes) -> bytes:
    codes = np.frombuffer(data, np.uint8)
    if (codes.take(np.flatnonzero(codes == ord("\r")) + 1, mode="clip") == ord("\n")).all():
        return data.replace(b"\r", b"")  # five times as quick as the search for two bytes
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
