"""Object files, judged as they would link."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from linkcheck.formats import archive
from linkcheck.formats.elf import Elf
from linkcheck.formats.elf_tables import SHT_SYMTAB, SectionTable
from linkcheck.formats.region import MalformedError, Region, about, decode
from linkcheck.inputs import file_types, linker, survey
from linkcheck.inputs.file_types import Format
from linkcheck.inputs.files import Files, Spool
from linkcheck.model import names
from linkcheck.model.binary import Binary, BinaryKind
from linkcheck.model.coverage import Gap
from linkcheck.model.wording import some
from linkcheck.recover.device.images import ImageReader
from linkcheck.recover.linked import NO_DEVICE_CODE, read_linked
from linkcheck.timings import timed

_DEVICE_CODE = (Format.CUBIN, Format.FATBIN, Format.PTX)
_FOREIGN = (Format.WINDOWS, Format.MACH_O, Format.OTHER_ELF, Format.AMD_GPU)
_IS_IR = "holds the compiler's IR and no code yet (-flto); inspect what it is linked into"


class Member:
    """One input of a link."""

    def __init__(self, name: str, region: Region, kind: Format) -> None:
        self.name, self.region, self.kind = name, region, kind
        file = Elf(region) if kind is Format.OBJECT else None
        self.machine = file.machine if file else None
        self.table: SectionTable | None = file.section_table if file else None
        self.has_fatbin = file is not None and survey.object_has_cuda_code(file)
        self.problem = None  # Why the CUDA code that it may hold cannot take part.
        if kind in _DEVICE_CODE:
            self.problem = "is bare device code; extract it and inspect it alone"
        elif kind is Format.LINKED and survey.has_cuda_code(Elf(region)):
            self.problem = "is linked already; extract it and inspect it alone"
        elif self.table and self.has_fatbin and not self.table.of_type(SHT_SYMTAB):
            self.problem = "was stripped of all its symbols, and cannot be linked"
        elif kind is Format.BITCODE:
            self.problem = _IS_IR if region.contains(survey.REGISTRATION) else None
        elif self.table and not self.has_fatbin and survey.has_misplaced_wrapper(self.table):
            self.problem = "has device code in sections whose names were changed or damaged"
        elif self.table and not self.has_fatbin:
            self.problem = _IS_IR if survey.is_cuda_ir(self.table) else None
        elif not self.has_fatbin and name.endswith(".o") and kind not in _FOREIGN:
            self.problem = "is not an object file"

    @property
    def is_cuda(self) -> bool:
        return self.has_fatbin or self.problem is not None


def archive_members(
    region: Region, files: Files, folder: Path | None, depth: int = 1
) -> Iterator[Member]:
    """A thin archive's paths are relative to `folder`. With None they are not followed."""
    if depth > file_types.MAX_NESTING:
        raise MalformedError(f"archives are nested more than {file_types.MAX_NESTING} deep")

    def open_file(name: bytes) -> Region:
        if folder is None:
            raise MalformedError("a thin archive, whose members lie outside it")
        with about(f"its member {decode(name)}"):
            return files.region(str(folder / os.fsdecode(name)))

    for name, data in archive.members(region, open_file):
        with about(f"its member {name}"):
            kind = file_types.identify(data.head(file_types.HEAD_BYTES))
            if kind is Format.ARCHIVE:
                yield from archive_members(data, files, None, depth + 1)
            else:
                yield Member(name, data, kind)


def joint_name(members: Sequence[Member]) -> str:
    """The same in any link order."""
    return some(sorted(m.name for m in [m for m in members if m.is_cuda] or members), 3)


def read_objects(path: str, members: Sequence[Member], images: ImageReader, spool: Spool) -> Binary:
    with_code = [member for member in members if member.has_fatbin]
    machine = next((m.machine for m in [*with_code, *members] if m.machine), "unknown")
    left_out = {m: m.problem for m in members if m.problem}
    left_out |= {m: f"is for {m.machine}" for m in with_code if m.machine != machine}
    if with_code and machine not in linker.MACHINES:
        left_out |= {m: f"is for {m.machine}, whose code is not decoded" for m in with_code}
    nothing_links = all(member in left_out for member in with_code)
    linkable = [] if nothing_links else [m for m in members if m.machine == machine]
    linkable = [member for member in linkable if member not in left_out]
    with timed("linking", path):
        units = {m: linker.Unit(m.name, m.region, m.table) for m in linkable if m.table}
        clashes = dict(_duplicate_definitions(units))
    left_out |= {member: problem for member, problem in clashes.items() if member.is_cuda}
    gaps = [
        Gap(path, f"{_subject(path, left_out, problem)} {problem}", is_total=nothing_links)
        for problem in dict.fromkeys(left_out.values())
    ]
    if not nothing_links:
        taken = [unit for member, unit in units.items() if member not in clashes]
        with timed("linking", path):
            link = linker.Link(taken, machine, spool, images.jobs)
        with timed("reading", path):
            binary = read_linked(path, Elf(link.output), images, link.object_at)
        gaps += [*(Gap(path, problem) for problem in link.problems), *binary.gaps]
        has_device_code = binary.has_device_code or bool(left_out)
        return replace(
            binary, kind=BinaryKind.OBJECTS, gaps=tuple(gaps), has_device_code=has_device_code
        )
    if not gaps:
        if machine == "unknown" and (foreign := [m for m in members if m.kind in _FOREIGN]):
            raise MalformedError(f"its member {foreign[0].name} is {foreign[0].kind.value}")
        is_rocm = any(m.table and m.table.named(*survey.ROCM_SECTIONS) for m in members)
        reason = f"{NO_DEVICE_CODE}: it is {survey.ROCM}" if is_rocm else NO_DEVICE_CODE
        gaps.append(Gap(path, reason, is_total=True))
    return Binary(
        path, machine, gaps=tuple(gaps), kind=BinaryKind.OBJECTS, has_device_code=bool(left_out)
    )


def _duplicate_definitions(units: Mapping[Member, linker.Unit]) -> Iterator[tuple[Member, str]]:
    """Members that define a symbol which an earlier one defines too, such as `main`."""
    definers: dict[str, Member] = {}
    for member in sorted(units, key=lambda member: not member.is_cuda):
        with about(member.name):
            symbols = units[member].strong_definitions()
        if symbol := next(filter(definers.__contains__, symbols), None):
            name, first = names.qualified_name(symbol), definers[symbol].name
            yield member, f"was left out: {first} defines `{name}` too, so no link takes both"
        else:
            definers |= dict.fromkeys(symbols, member)


def _subject(path: str, problems: dict[Member, str], problem: str) -> str:
    having = [member.name for member in problems if problems[member] == problem]
    if having == [path]:
        return "it"
    return having[0] if len(having) == 1 else f"each of {some(having)}"
