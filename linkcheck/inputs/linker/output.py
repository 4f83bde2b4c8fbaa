"""The headers and tables that make laid-out areas an ELF file."""

import struct
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from linkcheck.formats import elf_tables as elf
from linkcheck.formats.host_file import POINTER_LIST
from linkcheck.formats.region import Region
from linkcheck.formats.tables import Table, distinct
from linkcheck.inputs.files import Spool
from linkcheck.inputs.linker.areas import HEADERS, Area

# The address of the file's first byte. Not a round number, which code might hold for other ends.
BASE = 0x0B5D3000
PAGE = 4096

_HEADER = struct.Struct("<16sHHIQQQI6H")
_SEGMENT = struct.Struct("<II6Q")
_SECTION = struct.Struct("<II4QIIQQ")
_ET_EXEC, _PT_LOAD = 2, 1


class Tables(NamedTuple):
    imports: Sequence[str]
    bindings: Table
    pointers: Table
    symbols: Sequence[tuple[Table, elf.Strings]]


def function_index(starts: Sequence[Table], address: int) -> bytes:
    """.eh_frame_hdr, with the starts of functions and no more."""
    functions = distinct(np.concatenate([np.zeros(0, np.int64), *starts]))
    pairs = np.zeros((len(functions), 2), "<i4")
    pairs[:, 0] = functions - address
    return struct.pack("<4s4xI", b"\x01\x1b\x03\x3b", len(pairs)) + pairs.tobytes()


def finish(
    spool: Spool, image: Region, machine: int, areas: Mapping[Area, tuple[int, int]], tables: Tables
) -> Region:
    """Adds to `image`, which must be the last thing in the spool."""
    names, headers, segments = [""], [bytes(_SECTION.size)], []

    def describe(name: str, kind: int, flags: int, place: tuple[int, int, int], link: int) -> None:
        offset = sum(len(earlier) + 1 for earlier in names)
        names.append(name)
        headers.append(_SECTION.pack(offset, kind, flags, *place, link, 0, 1, 0))

    def append(name: str, kind: int, data: bytes, flags: int = 0) -> None:
        added = spool.add([data])
        strings = len(headers) + 1 if kind in (elf.SHT_SYMTAB, elf.SHT_DYNSYM) else 0
        describe(name, kind, flags, (0, added.start - image.start, added.size), strings)

    for area, (address, size) in areas.items():
        name, flags = HEADERS[area]
        kind, stored = (elf.SHT_NOBITS, 0) if area is Area.BSS else (elf.SHT_PROGBITS, size)
        describe(name, kind, flags, (address, address - BASE, size), 0)
        rights = 4 | 2 * bool(flags & elf.SHF_WRITE) | bool(flags & elf.SHF_EXECINSTR)
        place = address - BASE, address, address, stored, size
        segments.append(_SEGMENT.pack(_PT_LOAD, rights, *place, PAGE))

    dynamic, dynamic_names = _imports(tables.imports)
    static, static_names = _symbols(tables.symbols)
    append(".rela.dyn", elf.SHT_RELA, tables.bindings.tobytes(), elf.SHF_ALLOC)
    append(POINTER_LIST, elf.SHT_RELA, tables.pointers.tobytes(), elf.SHF_ALLOC)
    append(".dynsym", elf.SHT_DYNSYM, dynamic.tobytes())
    append(".dynstr", elf.SHT_STRTAB, dynamic_names)
    append(".symtab", elf.SHT_SYMTAB, static.tobytes())
    append(".strtab", elf.SHT_STRTAB, static_names)
    append(".shstrtab", elf.SHT_STRTAB, "\0".join([*names, ".shstrtab", ""]).encode())
    table = spool.add([b"".join(headers)])

    counts = _SEGMENT.size, len(segments), _SECTION.size, len(headers), len(headers) - 1
    offsets = _HEADER.size, table.start - image.start
    identity = elf.MAGIC + b"\x02\x01\x01"
    header = _HEADER.pack(identity, _ET_EXEC, machine, 1, 0, *offsets, 0, _HEADER.size, *counts)
    spool.write(image, [header, *segments])
    return Region(image.descriptor, image.start, table.start + table.size - image.start)


def _imports(names: Sequence[str]) -> tuple[Table, bytes]:
    encoded = [name.encode() + b"\0" for name in ["", *names]]
    table = np.zeros(len(encoded), elf.SYMBOL)
    table["name"] = [0, *accumulate(map(len, encoded[:-1]))]
    table["info"][1:] = elf.STB_GLOBAL << 4
    return table, b"".join(encoded)


def _symbols(parts: Sequence[tuple[Table, elf.Strings]]) -> tuple[Table, bytes]:
    texts, start = [b"\0"], 1
    for table, names in parts:
        table["name"] += start
        texts.append(bytes(names))
        start += len(texts[-1])
    every = np.concatenate([np.zeros(1, elf.SYMBOL), *(table for table, _ in parts)])
    locals_first = np.argsort(every["info"] >> 4 != elf.STB_LOCAL, kind="stable")
    return every.take(locals_first), b"".join(texts)
