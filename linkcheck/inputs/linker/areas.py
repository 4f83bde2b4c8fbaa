"""The sections of the output, and which of them takes each section of an object."""

from enum import IntEnum

import numpy as np

from linkcheck.formats import elf_tables as elf
from linkcheck.formats.tables import Table

_SHT_INIT_ARRAY = 14
_SHF_TLS = 0x400


class Area(IntEnum):
    """In the order of their addresses. The number is the index of the section.

    Give NumPy the `value`: it searches a member for array methods, which is slow.
    """

    NONE = 0
    TEXT = 1
    PLT = 2
    RODATA = 3
    EH_FRAME = 4
    EH_FRAME_HDR = 5
    RELRO = 6
    INIT_ARRAY = 7
    GOT = 8
    GOT_PLT = 9
    WRAPPERS = 10
    DATA = 11
    BSS = 12
    FATBIN = 13  # Last, because only it may lie beyond the reach of a 32-bit displacement.


_READ, _WRITE = elf.SHF_ALLOC, elf.SHF_ALLOC | elf.SHF_WRITE
_RUN = elf.SHF_ALLOC | elf.SHF_EXECINSTR
HEADERS = {
    Area.TEXT: (".text", _RUN),
    Area.PLT: (".plt", _RUN),
    Area.RODATA: (".rodata", _READ),
    Area.EH_FRAME: (".eh_frame", _READ),
    Area.EH_FRAME_HDR: (".eh_frame_hdr", _READ),
    Area.RELRO: (".data.rel.ro", _READ),
    Area.INIT_ARRAY: (".init_array", _READ),
    Area.GOT: (".got", _READ),
    Area.GOT_PLT: (".got", _WRITE),  # Readers take a `.got.plt` for the start of the table.
    Area.WRAPPERS: (".nvFatBinSegment", _WRITE),
    Area.DATA: (".data", _WRITE),
    Area.BSS: (".bss", _WRITE),
    Area.FATBIN: (".nv_fatbin", _READ),
}
# By the start of a section's name. A whole name has its terminating zero.
_BY_NAME = {
    ".nvFatBinSegment\0": Area.WRAPPERS,
    ".nvFatBinSegmentAlt\0": Area.WRAPPERS,
    ".nv_fatbin\0": Area.FATBIN,
    "__nv_relfatbin\0": Area.FATBIN,
    ".eh_frame\0": Area.EH_FRAME,
    ".ctors": Area.INIT_ARRAY,
    ".data.rel.ro": Area.RELRO,
}


def areas_of(table: elf.SectionTable) -> Table:
    """Of each section. A later line overrules an earlier one."""
    kinds, flags = table.sections["type"], table.sections["flags"]
    areas = np.where(flags & elf.SHF_WRITE, Area.DATA.value, Area.RODATA.value)
    for index, start in table.named(*_BY_NAME).items():
        areas[index] = int(_BY_NAME[start])
    areas[kinds == _SHT_INIT_ARRAY] = Area.INIT_ARRAY.value
    areas[flags & elf.SHF_EXECINSTR != 0] = Area.TEXT.value
    areas[kinds == elf.SHT_NOBITS] = Area.BSS.value
    areas[(flags & elf.SHF_ALLOC == 0) | (flags & _SHF_TLS != 0)] = Area.NONE.value
    return areas
