"""Bounded reads from a file. Nothing is mapped, so memory does not grow with the file."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, SupportsIndex, cast

from linkcheck.errors import LinkcheckError

CHUNK_BYTES = 1 << 20
UNDECODABLE = "backslashreplace"  # Bytes of a name that are not UTF-8 are kept, as escapes.
UNFORESEEN = "corrupt in a way that linkcheck does not foresee"


class MalformedError(LinkcheckError):
    """The bytes are not what their format says. The message names the cause, not the file."""


@contextmanager
def as_malformed() -> Iterator[None]:
    """Confines a failure to the file or image that caused it, so that the others are reported."""
    try:
        yield
    except OSError as error:
        raise MalformedError(error.strerror or str(error)) from error
    except MemoryError as error:
        raise MalformedError("there is not enough memory to read it") from error
    except (ArithmeticError, LookupError, RecursionError, ValueError, struct.error) as error:
        raise MalformedError(f"{UNFORESEEN} ({error!r})") from error


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Says which part of the file a failure is about."""
    try:
        with as_malformed():
            yield
    except MalformedError as error:
        raise MalformedError(f"{subject}: {error}") from error


def decode(raw: bytes | memoryview) -> str:
    """A name from a file."""
    return str(raw, "utf-8", UNDECODABLE)


@dataclass(frozen=True)
class Region:
    """A range of an open file: all of it, or one part. Reading moves no position."""

    descriptor: SupportsIndex
    start: int
    size: int

    def part(self, offset: int, size: int) -> "Region":
        if offset < 0 or size < 0 or offset + size > self.size:
            raise MalformedError(
                f"truncated or corrupt: it needs {offset + size:,} bytes and has {self.size:,}"
            )
        return Region(self.descriptor, self.start + offset, size)

    def read(self, offset: int, size: int) -> bytes:
        try:
            data = os.pread(cast(int, self.descriptor), size, self.part(offset, size).start)
        except OSError as error:
            raise MalformedError(error.strerror or str(error)) from error
        if len(data) != size:
            raise MalformedError("the file shrank while it was being read")
        return data

    def read_into(self, buffer: memoryview) -> None:
        if os.preadv(cast(int, self.descriptor), [buffer[: self.size]], self.start) != self.size:
            raise MalformedError("the file shrank while it was being read")

    def head(self, size: int) -> bytes:
        """The first `size` bytes, or all of them if there are fewer."""
        return self.read(0, min(size, self.size))

    def chunks(self, overlap: int = 0) -> Iterator[bytes]:
        for offset in range(0, self.size, CHUNK_BYTES):
            yield self.read(offset, min(CHUNK_BYTES + overlap, self.size - offset))

    def contains(self, text: bytes) -> bool:
        return any(text in chunk for chunk in self.chunks(overlap=len(text)))


class Stream(io.RawIOBase):
    """A region for the libraries that want a file object."""

    def __init__(self, region: Region) -> None:
        self._region, self._position = region, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._region.size)[whence]
        if position < 0:
            raise OSError("truncated or corrupt: an offset lies before its start")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        rest = max(self._region.size - self._position, 0)
        size = rest if size is None or size < 0 else min(size, rest)
        data = self._region.read(self._position, size) if size else b""
        self._position += size
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
