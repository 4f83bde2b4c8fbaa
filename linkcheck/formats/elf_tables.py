"""The ELF64 tables that are too large to parse entry by entry, as NumPy arrays.

pyelftools takes 30 times as long over a table of symbols. A library has hundreds of thousands of
them, and its cubins and objects have as many sections.
"""

import re
import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from linkcheck.formats.region import UNDECODABLE, MalformedError, decode
from linkcheck.formats.tables import Table

MAGIC = b"\x7fELF"
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_NOTE = 1, 2, 3, 4, 7
SHT_NOBITS, SHT_REL, SHT_DYNSYM, SHT_SYMTAB_SHNDX = 8, 9, 11, 18
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR = 1, 2, 4
TYPE_MASK, BINDING_SHIFT, VISIBILITY_MASK = 0xF, 4, 3  # In st_info, st_info and st_other.
STT_OBJECT, STT_FUNC, STT_FILE = 1, 2, 4
STB_LOCAL, STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE = 0, 1, 2, 10
_SHN_LORESERVE, _SHN_XINDEX = 0xFF00, 0xFFFF
_ALWAYS_ALLOWED_BYTES, _MAX_REREADS = 256 << 20, 64
_NAME = re.compile(rb"[^\0]*+(?=\0)")


def _record(**fields: str) -> np.dtype[Any]:
    return np.dtype([(name, f"<{kind}") for name, kind in fields.items()])


# Sizes and offsets are signed, so that a corrupt one is negative and fails every bounds check.
_SECTION = _record(
    name="u4", type="u4", flags="i8", address="i8", offset="i8", size="i8",
    link="u4", info="u4", alignment="i8", entry_size="i8",
)  # fmt: skip
SYMBOL = _record(name="u4", info="u1", other="u1", section="u2", value="i8", size="i8")
_REL = _record(offset="i8", type="u4", symbol="u4")
RELA = _record(offset="i8", type="u4", symbol="u4", addend="i8")


class Strings:
    def __init__(self, data: bytes | memoryview) -> None:
        self._data = data
        # Many symbols that all name one endless string would cost its size times their number.
        self._allowance = _ALWAYS_ALLOWED_BYTES + _MAX_REREADS * len(data)

    def __getitem__(self, offset: int) -> str:
        return decode(self.raw(offset))

    def raw(self, offset: int) -> bytes:
        name = _NAME.match(self._data, offset) if offset < len(self._data) else None
        if name is None:
            raise MalformedError("a name lies outside its string table")
        self._spend(len(text := name[0]))
        return text

    def interned(self, offsets: Table) -> list[str]:
        """Many names at once. Images and objects repeat the same long ones, and so share them."""
        data = self._data = bytes(self._data)  # A view cannot be searched as fast.
        found, size = [], 0
        for start in offsets.tolist():
            if (end := data.find(0, start)) < 0:
                raise MalformedError("a name lies outside its string table")
            if (size := size + end - start) > self._allowance:
                break
            found.append(sys.intern(data[start:end].decode("utf-8", UNDECODABLE)))
        self._spend(size)
        return found

    def are(self, offsets: Table, names: Sequence[str]) -> bool:
        """Whether these names are there, which is several times as fast as reading them."""
        if len(offsets) != len(names):
            return False
        ends = offsets + 1 + np.fromiter(map(len, names), np.int64)
        places, data = zip(offsets.tolist(), ends.tolist(), strict=True), self._data
        found = [data[start:end] for start, end in places]
        return b"".join(found) == "\0".join([*names, ""]).encode()

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise MalformedError("its names overlap, and add up to far more than their table")

    def __bytes__(self) -> bytes:
        return bytes(self._data)


def rows(data: bytes | memoryview, record: np.dtype[Any]) -> Table:
    return np.frombuffer(data, record, len(data) // record.itemsize)


@cache
def _searching_for(prefixes: tuple[str, ...]) -> tuple[re.Pattern[bytes], Table]:
    """A pattern for them, and for each byte whether it is the second of one."""
    is_second = np.zeros(256, bool)
    is_second[[ord(prefix[1]) for prefix in prefixes]] = True
    return re.compile("|".join(map(re.escape, prefixes)).encode()), is_second


class SectionTable:
    """The sections of a cubin or an object file."""

    def __init__(
        self, read: Callable[[int, int], bytes | memoryview], offset: int, count: int, names: int
    ) -> None:
        """`read(offset, size)` gives the file's bytes, or raises MalformedError. The numbers are
        the header's e_shoff, e_shnum and e_shstrndx."""
        if offset and (count == 0 or names == _SHN_XINDEX):  # Too many for the header's fields.
            first = rows(read(offset, _SECTION.itemsize), _SECTION)[0]
            count = count or int(first["size"])
            names = int(first["link"]) if names == _SHN_XINDEX else names
        self.read, self._names_section = read, names
        self.sections = rows(read(offset, count * _SECTION.itemsize), _SECTION)

    def named(self, *prefixes: str) -> dict[int, str]:
        """The sections whose names start so, each with its prefix. No name is decoded."""
        if not len(self.sections):
            return {}
        names, offsets = bytes(self._names), self.sections["name"]
        pattern, is_wanted = _searching_for(prefixes)
        # Most names start with a dot, but the second byte rules out nearly all.
        seconds = np.frombuffer(names or b"\0", np.uint8).take(offsets + 1, mode="clip")
        alike = is_wanted[seconds].nonzero()[0]
        places = zip(alike.tolist(), offsets[alike].tolist(), strict=True)
        return {i: name[0].decode() for i, at in places if (name := pattern.match(names, at))}

    def section(self, index: int) -> Any:
        if index >= len(self.sections):
            raise MalformedError(f"section {index} is named but does not exist")
        return self.sections[index]

    def name(self, index: int) -> str:
        return self._names[int(self.section(index)["name"])]

    def names(self, indices: Table) -> list[str]:
        return [self._names[offset] for offset in self.sections["name"][indices].tolist()]

    def of_type(self, kind: int) -> list[int]:
        found: list[int] = (self.sections["type"] == kind).nonzero()[0].tolist()
        return found

    def data(self, index: int) -> bytes | memoryview:
        return self.read(*self.extent(index))

    def extent(self, index: int) -> tuple[int, int]:
        """Its offset and size."""
        _, _, _, _, offset, size, *_ = self.section(index).item()
        return offset, size

    def symbols(self) -> tuple[Table, Strings]:
        for index in self.of_type(SHT_SYMTAB):
            strings = Strings(self.data(int(self.sections["link"][index])))
            return rows(self.data(index), SYMBOL), strings
        return np.zeros(0, SYMBOL), Strings(b"\0")

    def sections_of(self, symbols: Table) -> Table:
        """Each symbol's section. 0 for one that is undefined, absolute or common."""
        narrow = symbols["section"].astype(np.int64)
        found = np.where(narrow >= _SHN_LORESERVE, 0, narrow)
        for index in self.of_type(SHT_SYMTAB_SHNDX):
            wide = self.read(int(self.sections["offset"][index]), 4 * len(found))
            found = np.where(narrow == _SHN_XINDEX, np.frombuffer(wide, "<u4"), found)
        if found.max(initial=0) >= max(len(self.sections), 1):
            raise MalformedError("a symbol lies in a section that does not exist")
        return found

    def relocations(self, index: int) -> Table:
        return rows(self.data(index), RELA if self.sections["type"][index] == SHT_RELA else _REL)

    @cached_property
    def _names(self) -> Strings:
        if self.section(self._names_section)["type"] != SHT_STRTAB:
            raise MalformedError("its table of sections is corrupt")
        return Strings(self.data(self._names_section))
