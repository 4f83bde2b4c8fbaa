"""A cubin's tables: its kernels, its variables, and the relocations that join them."""

import re
import struct
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from linkcheck.formats import elf_tables as elf
from linkcheck.formats.kernel_attributes import KernelAttributes
from linkcheck.formats.ptx import RELEASE
from linkcheck.formats.region import MalformedError, Region
from linkcheck.formats.roster import ByKernel, Fact, Roster
from linkcheck.formats.tables import Table, among
from linkcheck.model.device import Architecture, Space, Toolkit, Variable

EM_CUDA = 190
_ET_REL = 1
_EI_ABIVERSION = 8
_ARCH_SPECIFIC = 0x800  # In e_flags, up to ABI version 7: the `a` of sm_90a.
_ARCH_OPTION = re.compile(rb"-arch sm_\d{2,3}([af]?)")
_HEADER = struct.Struct("<16sHHI8xQqI2xHH2xHH")
_SECTION_HEADER_BYTES = 64
_SHT_CUDA_SHARED = 0x7000000A
RESERVED_SHARED_BYTES = 1024  # Counted in a linked kernel's shared section from sm_90.
# A small kernel has room for the arguments of a printf and of an assert. Under -G it copies its
# parameters around even if it uses none.
SMALL_BYTES, _SMALL_IN_DEBUG = 1536, 8192
_STT_CUDA_OBJECT = 13  # In relocatable cubins.
_ZEROS = re.compile(rb"\0*+")
_STO_MANAGED, _STO_ENTRY = 0x04, 0x10
_SPACES = {
    ".nv.global": Space.DEVICE,
    ".nv.global.init": Space.DEVICE,
    ".nv.constant3": Space.CONSTANT,
}

# A function is known by the index of its section, and a variable by its name.
Target = int | str


class _Header(NamedTuple):
    """Not read by pyelftools, which needs a millisecond for one. A library has thousands."""

    ident: bytes
    type: int
    machine: int
    version: int
    segments_offset: int
    sections_offset: int
    flags: int
    segment_size: int
    segment_count: int
    section_count: int
    names_section: int

    def sections(self, read: Callable[[int, int], bytes | memoryview]) -> elf.SectionTable:
        if not self.ident.startswith(elf.MAGIC + b"\x02\x01"):
            raise MalformedError("not a 64-bit little-endian ELF file")
        return elf.SectionTable(read, self.sections_offset, self.section_count, self.names_section)


def architecture(region: Region) -> Architecture:
    """Of a cubin that is a file of its own, with no fatbin entry to say."""
    header = _Header(*_HEADER.unpack(region.read(0, _HEADER.size)))
    file = header.sections(region.read)
    # Segments come last, so this tells a file cut short.
    region.part(header.segments_offset, header.segment_size * header.segment_count)
    if header.ident[_EI_ABIVERSION] <= 7:
        suffix = "a" if header.flags & _ARCH_SPECIFIC else ""
        return Architecture(False, header.flags & 0xFF, suffix)
    # Only the recorded command line tells sm_100, sm_100a and sm_100f apart.
    options = (_ARCH_OPTION.search(file.data(note)) for note in file.of_type(elf.SHT_NOTE))
    suffix = next((option[1].decode() for option in options if option), "")
    return Architecture(False, header.flags >> 8 & 0xFF, suffix)


def size(region: Region) -> int | None:
    """Of the cubin at the start of `region`. None for an ELF file of another machine."""
    header = _Header(*_HEADER.unpack(region.read(0, _HEADER.size)))
    sections_end = header.sections_offset + header.section_count * _SECTION_HEADER_BYTES
    segments_end = header.segments_offset + header.segment_count * header.segment_size
    return max(sections_end, segments_end) if header.machine == EM_CUDA else None


class Placed(NamedTuple):
    variable: Variable
    section: int
    offset: int


def _digest(data: memoryview) -> int:
    return 0 if _ZEROS.fullmatch(data) else xxh3_64_intdigest(data)


def _slice(data: memoryview, offset: int, size: int) -> memoryview:
    if offset < 0 or size < 0 or offset + size > len(data):
        raise MalformedError("a section of the cubin lies outside it")
    return data[offset : offset + size]


class Cubin:
    def __init__(self, data: bytes | memoryview, sm: int, likely: Roster | None = None) -> None:
        """`likely` is a guess at its `roster`, which saves time if it is right."""
        self.data = memoryview(data)
        self.sm, self._likely = sm, likely
        self._read = partial(_slice, self.data)  # A method would tie the buffer into a cycle.
        header = _Header(*_HEADER.unpack(self._read(0, _HEADER.size)))
        self._version = header.version
        self.elf = header.sections(self._read)
        if header.machine != EM_CUDA:
            raise MalformedError("not a cubin")
        self.is_relocatable: bool = header.type == _ET_REL
        if not len(self.elf.sections):
            raise MalformedError("the cubin has no sections")
        self._check_disjoint()
        self._symbols, self._names = self.elf.symbols()
        self._defined_in = self.elf.sections_of(self._symbols)  # Each symbol's section.
        self._externs: dict[tuple[int, ...], frozenset[str]] = {}  # By their symbols.

    @property
    def toolkit(self) -> Toolkit | None:
        for index in self.elf.of_type(elf.SHT_NOTE):
            if release := RELEASE.search(self.elf.data(index)):
                return Toolkit(*map(int, release.groups()))
        return Toolkit(*divmod(self._version, 10)) if 10 < self._version < 1000 else None

    @cached_property
    def kernels(self) -> dict[str, int]:
        """Each kernel's section."""
        return dict(zip(self.roster.names, self.kernel_sections.tolist(), strict=True))

    @cached_property
    def roster(self) -> Roster:
        offsets, likely = self._symbols["name"][self._kernel_symbols], self._likely
        is_right = likely and self._names.are(offsets, likely.names)
        return likely if likely and is_right else Roster(self._names.interned(offsets))

    @cached_property
    def kernel_sections(self) -> Table:
        """In the order of the roster."""
        return self._defined_in[self._kernel_symbols]

    @cached_property
    def _kernel_symbols(self) -> Table:
        return self._functions(self._symbols["other"] & _STO_ENTRY != 0)

    @cached_property
    def weak_functions(self) -> dict[str, int]:
        """The section of each device function that the device linker may replace."""
        return self._linkable(self._symbols["info"] >> elf.BINDING_SHIFT == elf.STB_WEAK)

    @property
    def visible_functions(self) -> dict[str, int]:
        """The section of each device function that other modules can call."""
        return self._linkable(self._symbols["info"] >> elf.BINDING_SHIFT != elf.STB_LOCAL)

    def _linkable(self, wanted: Table) -> dict[str, int]:
        if not self.is_relocatable:
            return {}
        chosen = self._functions(wanted & (self._symbols["other"] & _STO_ENTRY == 0))
        names = self._names.interned(self._symbols["name"][chosen])
        return dict(zip(names, self._defined_in[chosen].tolist(), strict=True))

    def _functions(self, wanted: Table) -> Table:
        """The indices of their symbols."""
        is_function = self._symbols["info"] & elf.TYPE_MASK == elf.STT_FUNC
        return np.flatnonzero(wanted & is_function & (self._defined_in != 0))

    def subroutines(self, function: int) -> list[int]:
        """Where the device functions start that were compiled into this one's section."""
        starts = self._symbols["value"][self._functions(self._defined_in == function)]
        return sorted(set(starts.tolist()) - {0})

    def section_named(self, name: str) -> int:
        """The index of a section that belongs to no function and is not loaded, or 0."""
        return self._unloaded.get(name, 0)

    @cached_property
    def _unloaded(self) -> dict[str, int]:
        sections = self.elf.sections
        indices = np.flatnonzero((sections["flags"] == 0) & (sections["info"] == 0))[::-1]
        return dict(zip(self.elf.names(indices), indices.tolist(), strict=True))

    @cached_property
    def has_lines(self) -> bool:
        return bool(self.section_named(".debug_line"))

    @cached_property
    def is_debug(self) -> bool:
        # -lineinfo has `.debug_info` too in some releases, but never the places of registers.
        return bool(self.section_named(".nv_debug_info_reg_sass"))

    @cached_property
    def attributes(self) -> KernelAttributes:
        return KernelAttributes(self.elf, self._defined_in)

    def by_kernel(self, by_section: Table, nothing: Fact) -> ByKernel[Fact]:
        return ByKernel(self.roster, by_section[self.kernel_sections].tolist(), nothing)

    def externs(self, function: int) -> frozenset[str]:
        """What the function calls outside the cubin, such as the driver's `vprintf`."""
        symbols = self.attributes.externs[function]
        if symbols not in self._externs:
            if max(symbols, default=0) >= len(self._symbols):
                raise MalformedError("a function of the cubin calls a symbol that does not exist")
            offsets = self._symbols["name"][list(symbols)].tolist()
            self._externs[symbols] = frozenset(map(self._names.__getitem__, offsets))
        return self._externs[symbols]

    @cached_property
    def small_kernels(self) -> Mapping[bytes, list[tuple[str, int]]]:
        """Each with its section, by their code. Thousands may have the same."""
        sections, limit = self.elf.sections, _SMALL_IN_DEBUG if self.is_debug else SMALL_BYTES
        is_small = (self.is_code & (sections["size"] <= limit))[self.kernel_sections]
        small = self.kernel_sections[is_small]
        starts = sections["offset"][small]
        kernels = zip(compress(self.roster.names, is_small.tolist()), small.tolist(), strict=True)
        ends, found, data = starts + sections["size"][small], defaultdict(list), self.data
        for kernel, start, end in zip(kernels, starts.tolist(), ends.tolist(), strict=True):
            found[data[start:end].tobytes()].append(kernel)
        return found

    def references(self, section: int, function: int) -> list[int]:
        """The offsets in a section of debugging data that hold the function's address."""
        symbols = np.flatnonzero((self._defined_in == function) & (self._symbols["value"] == 0))
        found = []
        for index, patched in self._relocation_tables.items():
            if patched == section:
                table = self.elf.relocations(index)
                found += table["offset"][among(table["symbol"], symbols)].tolist()
        return found

    @cached_property
    def _relocation_tables(self) -> dict[int, int]:
        """For each section of relocations, the section that it patches."""
        sections = self.elf.sections
        is_table = (sections["type"] == elf.SHT_REL) | (sections["type"] == elf.SHT_RELA)
        tables = np.flatnonzero(is_table & (sections["size"] > 0))
        return dict(zip(tables.tolist(), sections["info"][tables].tolist(), strict=True))

    def _check_disjoint(self) -> None:
        """Refuses sections that could make a small cubin cost as much to read as a huge one."""
        sections = self.elf.sections
        is_owned = self.is_code | (sections["info"] != 0)
        sizes = sections["size"][is_owned & (sections["type"] == elf.SHT_PROGBITS)]
        if sizes.min(initial=0) < 0 or sizes.sum(dtype=np.float64) > len(self.data):
            raise MalformedError("sections of the cubin overlap or lie outside it")

    @cached_property
    def shared_bytes(self) -> Table:
        """By function, up to where its dynamic shared memory starts, less what is reserved."""
        sections = self.elf.sections
        reserved = RESERVED_SHARED_BYTES if self.sm >= 90 and not self.is_relocatable else 0
        is_shared = (sections["type"] == elf.SHT_NOBITS) | (sections["type"] == _SHT_CUDA_SHARED)
        is_shared &= (sections["size"] > reserved) & (sections["info"] < len(sections))
        found = np.zeros(len(sections), np.int64)
        found[sections["info"][is_shared]] = sections["size"][is_shared] - reserved
        return found

    @cached_property
    def variables(self) -> dict[int, Placed]:
        """By symbol index."""
        kind = self._symbols["info"] & elf.TYPE_MASK
        # Shared memory and parameters have symbols too, in sections that belong to a function.
        is_global = self.elf.sections["info"][self._defined_in] == 0
        is_object = ((kind == elf.STT_OBJECT) | (kind == _STT_CUDA_OBJECT)) & is_global
        chosen = np.flatnonzero(is_object & (self._defined_in != 0))
        if not len(chosen):
            return {}
        sections, rows = self._defined_in[chosen].tolist(), self._symbols[chosen].tolist()
        homes = {at: (self.elf.name(at), *self.elf.extent(at)) for at in set(sections)}
        found = {}
        for index, section, row in zip(chosen.tolist(), sections, rows, strict=True):
            (name_at, info, other, _, offset, size), (home, start, room) = row, homes[section]
            if space := _SPACES.get(home):
                name = sys.intern(self._names[name_at])
                contents = 0 if home == ".nv.global" else _digest(self._read(start + offset, size))
                space = Space.MANAGED if other & _STO_MANAGED else space
                is_local = info >> elf.BINDING_SHIFT == elf.STB_LOCAL
                is_cut_off = offset + size > room
                variable = Variable(name, size, space, not contents, is_local, contents, is_cut_off)
                found[index] = Placed(variable, section, offset)
        return found

    @cached_property
    def constants(self) -> list[Placed]:
        """The `__constant__` variables, by offset."""
        found = (p for p in self.variables.values() if p.variable.space is Space.CONSTANT)
        return sorted(found, key=lambda placed: placed.offset)

    @cached_property
    def constant_offsets(self) -> list[int]:
        return [placed.offset for placed in self.constants]

    @cached_property
    def is_code(self) -> Table:
        return np.asarray(self.elf.sections["flags"] & elf.SHF_EXECINSTR != 0)

    @cached_property
    def relocations(self) -> dict[int, dict[int, Target]]:
        """For each section of code or data, the variable or function that each offset names."""
        found: dict[int, dict[int, Target]] = defaultdict(dict)
        tables = self._relocation_tables.items()
        loaded = {t: at for t, at in tables if self.elf.section(at)["flags"] & elf.SHF_ALLOC}
        targets = self._targets() if loaded else []
        for table, section in loaded.items():
            named, rows = found[section], self.elf.relocations(table)
            for offset, symbol in zip(
                rows["offset"].tolist(), rows["symbol"].tolist(), strict=True
            ):
                if symbol >= len(targets):
                    raise MalformedError("a relocation of the cubin names no symbol")
                if (target := targets[symbol]) not in (0, section):
                    named[offset] = target
        return dict(found)

    def _targets(self) -> list[Target]:
        """What each symbol stands for, or 0."""
        found: list[Target] = np.where(self.is_code[self._defined_in], self._defined_in, 0).tolist()
        for index, placed in self.variables.items():
            found[index] = placed.variable.name
        return found

    @cached_property
    def slot_section(self) -> int:
        """Bank 4, or 0. Its slots may all be for functions of the driver, such as malloc."""
        data = (section for section in self.relocations if not self.is_code[section])
        return next((section for section in data if self.elf.name(section) == ".nv.constant4"), 0)

    @cached_property
    def slots(self) -> dict[int, Target]:
        """By offset in bank 4, the address that optimised code finds there."""
        return self.relocations[self.slot_section] if self.slot_section else {}

    def literals(self, function: int) -> bytes | memoryview:
        """Bank 2, where the compiler puts numbers that do not fit in the function's code."""
        for index in np.flatnonzero(self.elf.sections["info"] == function).tolist():
            if self.elf.name(index).startswith(".nv.constant2"):
                return self.elf.data(index)
        return b""

    @cached_property
    def pointers(self) -> dict[str, set[Target]]:
        """For each variable whose initial value holds addresses, what they are addresses of."""
        found = {}
        places = {at: sorted(r) for at, r in self.relocations.items() if not self.is_code[at]}
        for variable, section, start in self.variables.values():
            if offsets := places.get(section):
                first, end = (bisect_left(offsets, at) for at in (start, start + variable.size))
                if targets := {self.relocations[section][at] for at in offsets[first:end]}:
                    found[variable.name] = targets
        return found
