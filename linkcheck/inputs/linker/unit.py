"""One object's part in a link.

C++ gives each inline function a section, a group and a table of relocations, so a large archive has
a million of them. They are read and placed by the object, and not one by one. For
records, `take` and `compress` are ten times as fast as an index.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import compress

import numpy as np

from linkcheck.formats import elf_tables as elf
from linkcheck.formats.region import CHUNK_BYTES, MalformedError, Region, about
from linkcheck.formats.tables import Table
from linkcheck.inputs.linker.areas import Area, areas_of

_SHT_GROUP = 17
_GRP_COMDAT, _SHF_GROUP = 1, 0x200
_STT_SECTION = 3
_MAX_ALIGNMENT = 4096
_READ_AHEAD_BYTES = 1 << 14
_WORTH_BORROWING = 1 << 14
_IS_STORED = np.array([area not in (Area.NONE, Area.EH_FRAME, Area.BSS) for area in Area])


class Unit:
    def __init__(self, name: str, region: Region, table: elf.SectionTable) -> None:
        self.name, self.region, self.elf = name, region, table
        with about(name):
            self.symbols, self.names = table.symbols()
            self.homes = table.sections_of(self.symbols)  # Each symbol's section.
            is_global = self.symbols["info"] >> elf.BINDING_SHIFT != elf.STB_LOCAL
            self.globals = np.flatnonzero(is_global)  # Their numbers.
            self.global_names = self.names.interned(self.symbols["name"][self.globals])
        self.is_strong = self.symbols["info"][self.globals] >> elf.BINDING_SHIFT == elf.STB_GLOBAL

    def strong_definitions(self) -> list[str]:
        """The symbols that no other object of a link may define."""
        homes = self.homes[self.globals]
        is_own = (homes != 0) & (self.elf.sections["flags"][homes] & _SHF_GROUP == 0)
        return list(compress(self.global_names, (is_own & self.is_strong).tolist()))

    def place(self, groups: set[str], ends: dict[Area, int]) -> None:
        """Puts its sections at the `ends` of the areas, but for COMDAT `groups` met before."""
        sections, self.areas = self.elf.sections, areas_of(self.elf)
        dropped = [0, *self._repeated_groups(groups)]
        self.areas[[index for index in dropped if index < len(sections)]] = Area.NONE.value
        kept = np.flatnonzero(self.areas)
        areas, sizes = self.areas[kept], sections["size"][kept]
        is_sane = ((sizes >= 0) & (sizes < 1 << 40)).all()
        if not is_sane or sizes[areas != Area.BSS.value].sum(dtype=np.float64) > self.region.size:
            raise MalformedError("truncated or corrupt: its sections do not fit in it")
        alignments, starts = sections["alignment"][kept].clip(1, _MAX_ALIGNMENT), []
        for area, size, alignment in zip(
            areas.tolist(), sizes.tolist(), alignments.tolist(), strict=True
        ):
            starts.append(start := ends[area] + -ends[area] % alignment)
            ends[area] = start + size
        self.offsets = np.zeros(len(sections), np.int64)
        self.offsets[kept] = starts
        self.is_defined = self.areas[self.homes[self.globals]] != Area.NONE.value

    def _repeated_groups(self, groups: set[str]) -> Iterator[int]:
        headers = self.elf.sections.compress(self.elf.sections["type"] == _SHT_GROUP)
        if (headers["size"] < 4).any() or (headers["info"] >= len(self.symbols)).any():
            raise MalformedError("a group of sections is corrupt")
        known = dict(zip(self.globals.tolist(), self.global_names, strict=True))
        repeated = []
        for index, signature in enumerate(headers["info"].tolist()):
            if (key := known.get(signature) or self._local_name(signature)) in groups:
                repeated.append(index)
            groups.add(key)
        for data in self._read(headers.take(repeated)):
            if data[0] & _GRP_COMDAT:
                yield from data[4 : len(data) // 4 * 4].cast("I")

    def _local_name(self, symbol: int) -> str:
        name, info, *_ = self.symbols[symbol].item()
        is_section = info & elf.TYPE_MASK == _STT_SECTION
        return self.elf.name(int(self.homes[symbol])) if is_section else self.names[name]

    def contents(self) -> Iterator[tuple[Area, int, bytes | bytearray]]:
        """The bytes that are copied, in long runs, each with an area and the offset there."""
        sections = self.elf.sections
        is_stored = _IS_STORED[self.areas] & (sections["size"] > 0) & ~self._is_borrowed
        is_large = sections["size"] > CHUNK_BYTES  # Never held whole.
        runs: dict[Area, tuple[int, bytearray]] = {}
        small = np.flatnonzero(is_stored & ~is_large)
        places = self.areas[small].tolist(), self.offsets[small].tolist()
        for area, offset, data in zip(*places, self._read(sections.take(small)), strict=True):
            start, run = runs.get(area) or runs.setdefault(area, (offset, bytearray()))
            if offset - start > CHUNK_BYTES or offset - start - len(run) > _WORTH_BORROWING:
                yield area, start, run
                start, run = runs[area] = offset, bytearray()
            run += bytes(offset - start - len(run))
            run += data
        yield from ((area, start, run) for area, (start, run) in runs.items())
        for index in np.flatnonzero(is_stored & is_large).tolist():
            section = self.region.part(*self.elf.extent(index))
            for number, chunk in enumerate(section.chunks()):
                yield self.areas[index], int(self.offsets[index]) + number * CHUNK_BYTES, chunk

    def borrowed(self) -> Iterator[tuple[Area, int, Region]]:
        """The sections that are read in place and not copied, each with its area and offset."""
        for index in self._is_borrowed.nonzero()[0].tolist():
            section = self.region.part(*self.elf.extent(index))
            yield self.areas[index], int(self.offsets[index]), section

    @cached_property
    def _is_borrowed(self) -> Table:
        sections = self.elf.sections
        is_constant = sections["size"] > _WORTH_BORROWING
        is_constant[sections["info"][self._is_list]] = False
        return np.asarray(_IS_STORED[self.areas] & is_constant | (self.areas == Area.FATBIN.value))

    @cached_property
    def _is_list(self) -> Table:
        """Of relocations."""
        sections = self.elf.sections
        return np.asarray((sections["type"] == elf.SHT_RELA) & (sections["info"] < len(sections)))

    def _read(self, headers: Table) -> Iterator[memoryview]:
        """The bytes of each section. Neighbours in the file come from one read."""
        offsets, sizes = headers["offset"].tolist(), headers["size"].tolist()
        if sum(map(abs, sizes)) > self.region.size:
            raise MalformedError("its sections overlap")
        start, run = 0, memoryview(b"")
        for offset, size in zip(offsets, sizes, strict=True):
            if not start <= offset <= offset + size <= start + len(run):
                start, ahead = offset, min(_READ_AHEAD_BYTES, self.region.size - offset)
                run = memoryview(self.region.read(offset, max(size, ahead)))
            yield run[offset - start : offset - start + size]

    def relocations(self) -> tuple[Table, Table]:
        """Those of the host sections that are kept, and the section that each applies to."""
        sections = self.elf.sections
        areas = self.areas[sections["info"] * self._is_list]
        lists = sections.compress((areas > Area.NONE.value) & (areas < Area.BSS.value))
        counts = lists["size"] // elf.RELA.itemsize
        if (counts < 0).any():
            raise MalformedError("a table of relocations is corrupt")
        lists["size"] = counts * elf.RELA.itemsize
        table = np.frombuffer(b"".join(self._read(lists)), elf.RELA)
        owners = np.repeat(lists["info"], counts)
        is_inside = (table["offset"] >= 0) & (table["offset"] < sections["size"][owners])
        if not (is_inside & (table["symbol"] < len(self.symbols))).all():
            raise MalformedError("a relocation is corrupt")
        return table, owners
