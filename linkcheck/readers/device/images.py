"""Reads images on several threads. Inflating and NumPy both release the interpreter's lock."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Self, TypeVar, cast

from linkcheck.model.device import Image
from linkcheck.readers.device import cubin_code, ptx
from linkcheck.readers.device.cubin import Cubin
from linkcheck.readers.device.digests import Repeated
from linkcheck.readers.device.fatbin import MAX_IMAGE_BYTES, Entry, Inflater, Kind
from linkcheck.readers.progress import Progress
from linkcheck.readers.region import MalformedError, as_malformed

# Each thread holds the largest image that it has met, and more of them would wait for the lock.
_MAX_JOBS = 4
MAX_RATIO = 200  # Of all the inflated images to their file,
_ALWAYS_ALLOWED_BYTES = 2 << 30  # beyond this much.
IS_IR = "link-time IR (-dlto), which is machine code only after the device link"
_IR_KIND, _UNKNOWN = 8, "neither a cubin nor PTX"

Parsed = TypeVar("Parsed")


class ImageReader:
    def __init__(self, jobs: int | None = None, progress: Progress | None = None) -> None:
        self._pool = ThreadPoolExecutor(jobs or min(_processors(), _MAX_JOBS))
        self._progress = progress or Progress()
        self._inflater = Inflater()
        self._reopened: tuple[Entry, object] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def read(
        self, fatbins: Sequence[Sequence[Entry]], file_size: int, repeated: Repeated | None = None
    ) -> Iterator[tuple[Image, ...]]:
        """Starts on every image at once, and gives them fatbin by fatbin."""
        sizes = [sum(e.size for e in entries if e.size <= MAX_IMAGE_BYTES) for entries in fatbins]
        if sum(sizes) > (limit := _ALWAYS_ALLOWED_BYTES + MAX_RATIO * file_size):
            raise MalformedError(
                f"its device code would inflate to {sum(sizes) >> 20:,} MiB,"
                f" and the limit for a file of its size is {limit >> 20:,} MiB"
            )
        pending = [[self.submit(entry, repeated) for entry in entries] for entries in fatbins]
        return self._collect(pending, sizes)

    def _collect(
        self, pending: list[list[Future[Image]]], sizes: list[int]
    ) -> Iterator[tuple[Image, ...]]:
        for images in self._progress.over(pending, sizes):
            yield tuple(image.result() for image in images)
        self._inflater = Inflater()  # Frees the threads' buffers before the rules need the room.

    def submit(self, entry: Entry, repeated: Repeated | None = None) -> Future[Image]:
        """An image that cannot be read comes back with its `problem`."""
        return self._pool.submit(self._read, entry, repeated or Repeated())

    def _read(self, entry: Entry, repeated: Repeated) -> Image:
        if entry.kind not in tuple(Kind):
            return Image(entry.architecture, problem=IS_IR if entry.kind == _IR_KIND else _UNKNOWN)
        sm = entry.architecture.sm
        try:
            with as_malformed():
                data = self._inflater.inflate(entry)
                if entry.kind == Kind.PTX:
                    return ptx.read(entry, data, partial(self._reopen, entry, bytes))
                reopen = partial(self._reopen, entry, partial(Cubin, sm=sm))
                return cubin_code.read(entry, Cubin(data, sm), reopen, repeated)
        except MalformedError as error:
            return Image(entry.architecture, problem=str(error))

    def _reopen(self, entry: Entry, parse: Callable[[memoryview], Parsed]) -> Parsed:
        """The image again, for a costly question. Only one is kept: ask image by image."""
        if self._reopened is None or self._reopened[0] is not entry:
            self._reopened = None  # Free the last one first.
            self._reopened = entry, parse(Inflater().inflate(entry))
        return cast(Parsed, self._reopened[1])


def _processors() -> int:
    """Those that this process may use, which in a container are few of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
