"""The formats and compressions of tables, and how a file shows which it has."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Literal, cast

from fastclf.tables.streams import Streams

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Format = Literal["parquet", "ipc", "ipc stream", "csv", "tsv"]

TEXT_FORMATS: tuple[Format, ...] = ("csv", "tsv")
DECOMPRESSION_ERRORS = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error, zstd.ZstdError)
EXTENSIONS = ".parquet, .pq, .arrow, .ipc, .feather, or .csv or .tsv and perhaps .gz, .zst, .bz2 or .xz"

_BY_EXTENSION: dict[str, Format] = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "ipc",
    ".ipc": "ipc",
    ".feather": "ipc",
    ".csv": "csv",
    ".tsv": "tsv",
}
_BY_SIGNATURE: dict[bytes, Format] = {b"PAR1": "parquet", b"ARROW1": "ipc", b"\xff\xff\xff\xff": "ipc stream"}
# Gzip's level 1 keeps up with scoring, and digits compress little better at any other.
_COMPRESSIONS: dict[str, Callable[[IO[bytes], Literal["rb", "wb"]], object]] = {
    ".gz": lambda raw, mode: gzip.GzipFile("", mode, 1, raw, mtime=0),
    ".zst": zstd.ZstdFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
_DECOMPRESSORS: dict[str, type[bz2.BZ2Decompressor | lzma.LZMADecompressor]] = {
    ".bz2": bz2.BZ2Decompressor,
    ".xz": lzma.LZMADecompressor,
}


def format_by_name(path: Path) -> Format | None:
    if is_compressed(path):
        inner = format_by_name(path.with_suffix(""))
        return inner if inner in TEXT_FORMATS else None
    name = path.name.lower()
    return next((kind for extension, kind in _BY_EXTENSION.items() if name.endswith(extension)), None)


def format_by_content(path: Path) -> Format | None:
    """Parquet and Arrow start with a signature. Text has none."""
    with path.open("rb") as file:
        start = file.read(max(map(len, _BY_SIGNATURE)))
    return next((kind for signature, kind in _BY_SIGNATURE.items() if start.startswith(signature)), None)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _COMPRESSIONS


def plain_stream(raw: IO[bytes], path: Path, mode: Literal["rb", "wb"]) -> AbstractContextManager[IO[bytes]]:
    """The plain bytes of a file that has the compression which `path` names, if any."""
    if not is_compressed(path):
        return nullcontext(raw)
    if mode == "rb" and (decompressor := _DECOMPRESSORS.get(path.suffix.lower())):
        return io.BufferedReader(Streams(raw, decompressor))
    return cast(IO[bytes], _COMPRESSIONS[path.suffix.lower()](raw, mode))
