"""Reading bzip2 and xz files of several streams, as `cat` and pbzip2 write them.

The standard library's files take a damaged start of a later stream for the end of the data.
"""

import io
from bz2 import BZ2Decompressor
from collections.abc import Callable
from lzma import LZMADecompressor
from typing import IO

_READ_BYTES = 2**16


class Streams(io.RawIOBase):
    """The plain bytes of `raw`, every byte of which must belong to a whole stream."""

    def __init__(self, raw: IO[bytes], new: Callable[[], BZ2Decompressor | LZMADecompressor]) -> None:
        self._raw, self._new, self._decompressor = raw, new, new()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        plain = b""
        while not plain:
            packed = b""
            if self._decompressor.eof:
                if not (packed := self._decompressor.unused_data or self._raw.read(_READ_BYTES)):
                    return 0
                self._decompressor = self._new()
            elif self._decompressor.needs_input and not (packed := self._raw.read(_READ_BYTES)):
                raise EOFError("the compressed data ends in the middle of a stream")
            plain = self._decompressor.decompress(packed, len(buffer))
        buffer[: len(plain)] = plain
        return len(plain)
