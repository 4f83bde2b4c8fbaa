"""Reads a file's images, on several cores if there is enough to read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from linkcheck.formats import ptx
from linkcheck.formats.cubin import Cubin
from linkcheck.formats.fatbin import MAX_IMAGE_BYTES, Compression, Entry, Inflater, Kind
from linkcheck.formats.region import MalformedError, as_malformed
from linkcheck.formats.roster import Roster
from linkcheck.model.device import DeviceCode, Image
from linkcheck.progress import Progress
from linkcheck.recover.device import cubin_code
from linkcheck.recover.device.cubin_code import CubinCode, CubinIndex
from linkcheck.recover.device.digests import Repeated
from linkcheck.recover.device.ptx_code import PtxCode
from linkcheck.workers import in_workers

# A file's images may inflate to this much, plus MAX_RATIO times the size of the file.
_ALWAYS_ALLOWED_BYTES = 2 << 30
MAX_RATIO = 200
# Work is counted in inflated bytes. An image costs this much besides its size.
_IMAGE_OVERHEAD = 1 << 20
_BATCH_COST = 48 << 20  # The work that is worth handing to another process.

Fatbins = Sequence[Sequence[Entry]]


class _Scan(NamedTuple):
    """What one pass over an image finds. It is plain data, so a worker can return it."""

    image: Image  # With no `code` yet.
    code_index: CubinIndex | list[ptx.Definition] | None = None


class ImageReader:
    def __init__(self, jobs: int = 1, progress: Progress | None = None) -> None:
        """With more than one job it forks."""
        self.jobs = jobs
        self._progress = progress or Progress()
        self._reopened: dict[Entry, Any] = {}
        self._inflater = Inflater()  # Its buffer holds the one that was reopened.

    def read(self, fatbins: Fatbins, file_size: int) -> list[tuple[Image, ...]]:
        """An image that cannot be read comes back with its `problem`."""
        with self.reading(fatbins, file_size, Repeated()) as wait_for_images:
            return wait_for_images()

    @contextmanager
    def reading(
        self, fatbins: Fatbins, file_size: int, repeated: Repeated
    ) -> Iterator[Callable[[], list[tuple[Image, ...]]]]:
        """Like `read`, but workers start on the images while the caller reads the host code."""
        size = sum(entry.size for entry in chain(*fatbins) if entry.size <= MAX_IMAGE_BYTES)
        if size > (limit := _ALWAYS_ALLOWED_BYTES + MAX_RATIO * file_size):
            raise MalformedError(
                f"its device code would inflate to {size >> 20:,} MiB,"
                f" and the limit for a file of its size is {limit >> 20:,} MiB"
            )
        batches, scanner = _batches(fatbins), _Scanner(repeated)

        def scan(batch: int) -> list[_Scan]:
            return list(map(scanner.scan, batches[batch]))

        def wait_for_images() -> list[tuple[Image, ...]]:
            entries = list(chain(*batches))
            scans = self._progress.over(chain.from_iterable(results), [_cost([e]) for e in entries])
            found = dict(zip(map(id, entries), scans, strict=True))
            return [tuple(self._with_code(e, found[id(e)]) for e in fatbin) for fatbin in fatbins]

        with in_workers(scan, len(batches), self.jobs) as results:
            yield wait_for_images

    def _reopen(self, entry: Entry) -> Any:
        """A costly question inflates its image again. Only the last is kept: ask image by image."""
        if entry not in self._reopened:
            self._reopened.clear()  # First, since a failure overwrites it too.
            self._reopened[entry] = _open(entry, self._inflater)
        return self._reopened[entry]

    def _with_code(self, entry: Entry, scan: _Scan) -> Image:
        (image, index), reopen = scan, partial(self._reopen, entry)
        code: DeviceCode | None = None
        if isinstance(index, CubinIndex):
            code = CubinCode(index, image.variables, reopen)
        elif index is not None:
            code = PtxCode(index, image.kernels, image.variables, reopen)
        return replace(image, code=code, is_zstd=entry.compression is Compression.ZSTD)


def _batches(fatbins: Fatbins) -> list[list[Entry]]:
    """Neighbours stay together, so that a module's images share their names in memory. The
    largest module comes first, so that no job is left working alone at the end."""
    batches: list[list[Entry]] = []
    for entry in chain(*sorted(fatbins, key=_cost, reverse=True)):
        # Images that were compressed together are inflated once, and so stay in one batch.
        if not batches or (not entry.offset and _cost(batches[-1]) >= _BATCH_COST):
            batches.append([])
        batches[-1].append(entry)
    return batches


def _cost(entries: Sequence[Entry]) -> int:
    return sum(_IMAGE_OVERHEAD + min(entry.size, MAX_IMAGE_BYTES) for entry in entries)


class _Scanner:
    def __init__(self, repeated: Repeated) -> None:
        self._inflater, self._repeated = Inflater(), repeated
        self._roster = Roster()  # Of the last cubin. The next is mostly of the same module.

    def scan(self, entry: Entry) -> _Scan:
        architecture = entry.architecture
        if entry.kind == Kind.IR:
            problem = "link-time IR (-dlto), which is machine code only after the device link"
            return _Scan(Image(architecture, problem=problem, is_ir=True))
        if entry.kind == Kind.TILE_IR:
            return _Scan(Image(architecture, problem="the IR of tile kernels is not decoded"))
        try:
            with as_malformed():
                if entry.kind == Kind.PTX:
                    return _Scan(*ptx.read(self._inflater.inflate(entry), architecture))
                if entry.kind != Kind.CUBIN:
                    raise MalformedError("neither a cubin nor PTX")
                cubin = Cubin(self._inflater.inflate(entry), architecture.sm, self._roster)
                self._roster = cubin.roster
                return _Scan(*cubin_code.read(cubin, architecture, self._repeated))
        except MalformedError as error:
            return _Scan(Image(architecture, problem=str(error)))


@as_malformed()
def _open(entry: Entry, inflater: Inflater) -> Any:
    data = inflater.inflate(entry)
    return bytes(data) if entry.kind == Kind.PTX else Cubin(data, entry.architecture.sm)
