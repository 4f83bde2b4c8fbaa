"""Decides which files are read, and which of them are judged together."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from linkcheck.formats import archive
from linkcheck.formats.elf import Elf
from linkcheck.formats.region import MalformedError, Region
from linkcheck.inputs import file_types, parallel, roles, survey
from linkcheck.inputs.device_code import read_device_code
from linkcheck.inputs.file_types import Format
from linkcheck.inputs.files import CHANGED, Contents, Files, Spool, has_changed
from linkcheck.inputs.ledger import Ledger
from linkcheck.inputs.linked_files import LinkedFiles
from linkcheck.inputs.load_group import Group, LoadGroup
from linkcheck.inputs.objects import Member, archive_members, joint_name, read_objects
from linkcheck.inputs.sources import Finder, Source
from linkcheck.inputs.trees import Disk
from linkcheck.model.binary import Binary, BinaryKind, InUse
from linkcheck.model.coverage import Gap
from linkcheck.model.environment import Environment
from linkcheck.model.file_names import base_name, lies_in
from linkcheck.model.grouping import group_by
from linkcheck.model.report import Unreadable
from linkcheck.progress import Progress
from linkcheck.recover.device.images import ImageReader
from linkcheck.recover.linked import EMPTY_MODULES, NO_DEVICE_CODE, read_linked
from linkcheck.timings import timed

Input = Group | Environment | Unreadable

_OBJECTS = (Format.OBJECT, Format.BITCODE)
_BATCH = 64  # Linked files that are read together, and so may all be in memory at once.
_PHASES = (2, 6, 1)  # For the progress bar: how long finding, reading and judging take.


def read_inputs(
    paths: Sequence[str],
    jobs: int = 1,
    progress: Progress | None = None,
    in_use: Mapping[str, InUse] | None = None,
) -> Generator[Input, None, None]:
    """A group can answer questions until the next item is asked for.

    Libraries come last, in one group with the programs that need them. All else is judged alone
    and then forgotten, so a build tree's thousands of objects and tests never add up in memory.
    After the groups come the files that could not be read, and the one Environment.
    """
    progress = progress or Progress()
    with closing(Files()) as files, closing(Spool()) as spool:
        reader = _Reader(files, spool, jobs, progress, in_use or {})
        phases = (lambda: reader.find(paths), reader.read, reader.libraries)
        for phase in progress.over(phases, _PHASES):
            yield from phase()
        environment = reader.environment()
        yield from reader.failures(paths)
        yield environment


class _Reader:
    def __init__(
        self, files: Files, spool: Spool, jobs: int, progress: Progress, in_use: Mapping[str, InUse]
    ) -> None:
        self._in_use = in_use
        self._files, self._spool, self._jobs, self._progress = files, spool, jobs, progress
        self._images, self._ledger = ImageReader(jobs, progress), Ledger()
        self._finder = Finder(files, spool, self._ledger, jobs, progress)
        self._linked = LinkedFiles(self._ledger, jobs)
        self._sources: list[Source] = []
        self._contents, self._load_group = Contents(), LoadGroup()
        self._fronts: Mapping[str, Sequence[str]] = {}  # See `LinkedFiles.fronts`.
        self._host_only: list[Source] = []  # Linked files that were found to have no CUDA code.
        self._without_code: list[Binary] = []  # Named objects and archives that have none.
        self._members: list[tuple[str, Region]] = []  # Of thin archives, each with its archive.
        self._has_checked_code = False

    def find(self, paths: Sequence[str]) -> Iterable[Group]:
        with timed("finding and unpacking"):
            self._add(self._finder.named(paths))
        self._fronts = self._linked.fronts()
        self._add(s for path in chain(*self._fronts.values()) for s in self._finder.file(path))
        return ()  # Nothing can be judged yet.

    def read(self) -> Iterator[Group]:
        ways = group_by(self._sources, self._way_to_read)
        weights = [sum(map(_size, sources)) for sources in ways.values()]
        for way, sources in self._progress.over(ways.items(), weights):
            yield from way(sources)
        for binary in self._without_code:
            yield (roles.without_code(binary) if self._has_checked_code else binary,)

    def libraries(self) -> Iterator[Group]:
        kernels = {name for b in self._load_group.members for m in b.modules for name in m.kernels}
        libraries = frozenset(b.library_name for b in self._load_group.members if b.modules)
        joined: set[frozenset[str]] = set()
        # A file with no device code matters if it lacks a launcher or a device link, or if it is
        # the first to show that some libraries are loaded together.
        for source in self._host_only:
            if not (dynamic := self._linked.surveyed[source].dynamic):
                continue
            needed = libraries.intersection(map(base_name, dynamic.needed))
            lacks = any(n in kernels or n.startswith("__cudaRegister") for n in dynamic.required)
            if lacks or (len(needed) > 1 and needed not in joined):
                joined.add(needed)
                with self._reporting_errors(source):
                    yield from self._place(self._read_linked(source), was_named=False)
        yield from self._empty_containers()
        fronts = {p for p, own in self._fronts.items() if any(map(self._ledger.holds_cuda, own))}
        if members := self._load_group.members:
            fronts.update(b.path for b in members if roles.only_launches(b, kernels))
            yield tuple(roles.without_code(b) if b.path in fronts else b for b in members)

    @timed("following the loader")
    def environment(self) -> Environment:
        with_cuda = [source for source in self._sources if self._ledger.holds_cuda(source.path)]
        host_only = tuple(source.path for source in self._host_only)
        return replace(self._linked.environment(with_cuda), host_only=host_only)

    def failures(self, paths: Sequence[str]) -> list[Unreadable]:
        """In the order of `paths`. That a file has changed explains any other failure in it."""
        on_disk = [(source.path, source.region) for source in self._finder.on_disk]
        changed = dict.fromkeys(p for p, region in on_disk + self._members if has_changed(region))
        failures = [Unreadable(path, CHANGED) for path in changed]
        failures += (f for f in self._ledger.failures if not lies_in(f.path, *changed))
        order = {path: number for number, path in enumerate(paths)}
        return sorted(failures, key=lambda failure: order.get(failure.path, len(order)))

    def _reporting_errors(self, source: Source) -> AbstractContextManager[None]:
        return self._ledger.reporting_errors(source.path, is_incidental=source.is_incidental)

    def _add(self, sources: Iterable[Source]) -> None:
        self._linked.add(new := [replace(s, in_use=self._in_use.get(s.path)) for s in sources])
        self._sources += new

    def _way_to_read(self, source: Source) -> Callable[[Sequence[Source]], Iterator[Group]]:
        if source.kind is Format.LINKED:
            return self._linked_files
        return self._link if source.kind in _OBJECTS and source.was_named else self._each_alone

    def _linked_files(self, sources: Sequence[Source]) -> Iterator[Group]:
        wanted = list(filter(self._is_worth_reading, sources))
        batches = [wanted[start : start + _BATCH] for start in range(0, len(wanted), _BATCH)]
        for batch in self._progress.over(batches, [sum(map(_size, b)) for b in batches]):
            with_cuda = [s for s in batch if self._linked.surveyed[s].has_cuda_code]
            read = parallel.read(with_cuda, self._images, self._jobs, self._progress)
            for source in self._progress.over(batch, list(map(_size, batch))):
                with self._reporting_errors(source):
                    binary = read.pop(source, None) or self._read_linked(source)
                    yield from self._place(binary, source.was_named)

    def _is_worth_reading(self, source: Source) -> bool:
        if not (surveyed := self._linked.surveyed.get(source)):
            return False
        if surveyed.has_cuda_code or source.was_named:
            return self._is_new(source)
        if surveyed.is_rocm:
            self._ledger.remark(source.path, f"is {survey.ROCM}")
        else:
            self._host_only.append(source)
        return False

    def _read_linked(self, source: Source) -> Binary:
        path, elf, surveyed = source.path, Elf(source.region), self._linked.surveyed[source]
        if source.was_named and survey.is_debugging_information(elf):
            raise MalformedError("debugging information; name the file that it belongs to")
        with timed("reading", path):
            binary = read_linked(path, elf, self._images, in_use=source.in_use)
        if surveyed.has_cuda_code or binary.embedded or not source.was_named:
            return binary
        if not (surveyed.is_rocm or survey.has_ptx_text(source.region)):
            return binary
        cause = f"is {survey.ROCM}" if surveyed.is_rocm else survey.RUN_TIME_PTX
        return replace(binary, gaps=(Gap(path, f"{NO_DEVICE_CODE}: it {cause}", is_total=True),))

    def _each_alone(self, sources: Sequence[Source]) -> Iterator[Group]:
        for source in self._progress.over(sources, list(map(_size, sources))):
            with self._reporting_errors(source):
                if not source.kind.is_read:
                    yield from self._unread(source)
                elif binary := self._read_unlinked(source):
                    yield from self._place(binary, source.was_named)

    def _link(self, objects: Sequence[Source]) -> Iterator[Group]:
        members = []
        for source in objects:
            with self._reporting_errors(source):
                members.append(member := Member(source.path, source.region, source.kind))
                if member.is_cuda:
                    self._ledger.note_cuda(source.path)
        for together in group_by(members, lambda member: member.machine).values():
            with self._ledger.reporting_errors(name := joint_name(together)):
                binary = read_objects(name, together, self._images, self._spool)
                yield from self._place(binary, was_named=True)

    def _place(self, binary: Binary, was_named: bool) -> Iterator[Group]:
        binary = roles.named(binary) if was_named else roles.found(binary)
        if binary.has_device_code:
            self._ledger.note_cuda(binary.path)
            self._has_checked_code |= binary.is_checkable
        elif binary.modules:
            self._ledger.remark(binary.path, EMPTY_MODULES)
        if binary.is_linked:
            yield from self._load_group.add(binary)
        elif was_named and binary.kind is BinaryKind.OBJECTS and not binary.has_device_code:
            self._without_code.append(binary)
        else:
            yield (binary,)

    def _read_unlinked(self, source: Source) -> Binary | None:
        """None for a file that was not named, and that has no CUDA code or was read before."""
        path, region, kind = source.path, source.region, source.kind
        if kind not in (*_OBJECTS, Format.ARCHIVE):
            is_new = self._is_new(source)
            return (
                read_device_code(path, region, kind, self._images, self._spool) if is_new else None
            )
        if kind is Format.ARCHIVE:
            folder = Path(path).resolve().parent if isinstance(source.tree, Disk) else None
            with timed("linking", path):
                members = list(archive_members(region, self._files, folder))
            outside = (m.region for m in members if m.region.descriptor is not region.descriptor)
            self._members += ((path, member) for member in outside)
        else:
            members = [Member(path, region, kind)]
        if (source.was_named or any(m.is_cuda for m in members)) and self._is_new(source):
            return read_objects(path, members, self._images, self._spool)
        return None

    def _is_new(self, source: Source) -> bool:
        """False for a file that was found, if an earlier one has the same bytes."""
        first = None
        with self._reporting_errors(source):
            if not archive.is_thin(source.region):  # Equal lists of names may mean other files.
                first = self._contents.first_with(source.region, source.path)
        if first and not source.was_named:
            self._ledger.note_duplicate(source.path, first)
        return source.was_named or not first

    def _unread(self, source: Source) -> Iterator[Group]:
        path, kind = source.path, source.kind
        if source.was_named:
            raise MalformedError(kind.value)
        head = source.region.head(file_types.TEXT_HEAD_BYTES)
        if kind in (Format.WINDOWS, Format.MACH_O) and not file_types.is_windows_cuda(head):
            self._ledger.remark(path, f"is {kind.value}")
        elif path.endswith(file_types.INTERMEDIATE_SUFFIXES) and kind is not Format.LFS_POINTER:
            if kind is not Format.EMPTY:
                self._ledger.note_cuda(path)
            yield (roles.unread(path, kind.value),)
        else:
            raise MalformedError(kind.value)

    def _empty_containers(self) -> Iterator[Group]:
        """A gap for each named folder or archive that holds no CUDA code."""
        for path, kind in self._finder.containers.items():
            if not self._ledger.holds_cuda(path):
                libraries = (source for source in self._host_only if lies_in(source.path, path))
                with_ptx = (s.path for s in libraries if survey.has_ptx_text(s.region))
                causes = chain(
                    self._ledger.remarks(path), (f"{p} {survey.RUN_TIME_PTX}" for p in with_ptx)
                )
                reasons = [f"the {kind.value} holds no CUDA device code", *islice(causes, 1)]
                gap = Gap(path, "; ".join(reasons), is_total=True)
                yield (Binary(path, kind.value, gaps=(gap,), kind=kind, has_device_code=False),)


def _size(source: Source) -> int:
    return source.region.size
