"""What a cubin's `.nv.info` sections say of each kernel: its parameters, registers and bounds.

An attribute is a 4-byte header (format, number, size) and then its value. Searching for a header
with NumPy is much faster than walking the attributes, and no value that nvcc writes looks like one.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np

from linkcheck.formats.elf_tables import SectionTable
from linkcheck.formats.tables import Table, spans

_SHT_CUDA_INFO = 0x70000000
_SIZE_SHIFT = 16
# The headers of these EIATTR_ attributes.
_MAX_THREADS = 0x000C0504  # x, y and z.
_REGCOUNT = 0x00082F04  # The function's symbol, and the count.
_KPARAM_INFO = 0x000C1704  # 0, the ordinal and offset, and a word whose top 14 bits are the size.
_KPARAM_INFO_V2 = 0x000C4504  # For over 4 KiB of parameters. The size is the low 16 bits.
_EXTERNS = 0x0F04  # With any size. A word for the symbol of each undefined function that it calls.
_ODD_MULTIPLIER = 0x2545F4914F6CDD1D


class KernelAttributes:
    """Each answer is by the index of the kernel's section, and is 0 or empty where none is said."""

    def __init__(self, elf: SectionTable, symbol_sections: Table) -> None:
        self._symbol_sections, self._sections = symbol_sections, len(elf.sections)
        is_table = elf.sections["type"] == _SHT_CUDA_INFO
        tables = (is_table & (elf.sections["info"] < self._sections)).nonzero()[0]
        tables = tables[elf.sections["offset"][tables].argsort()]
        starts = elf.sections["offset"][tables]
        ends = starts + elf.sections["size"][tables]
        first, last = (int(starts[0]), int(ends.max())) if len(tables) else (0, 0)
        data = elf.read(first, last - first)
        self._words = np.frombuffer(data, "<u4", len(data) // 4)
        # For each table: the section that it describes, and its first word and end.
        self._described = elf.sections["info"][tables]
        self._starts = (starts - first) // 4
        self._ends = (np.minimum(ends, np.append(starts[1:], last)) - first) // 4

    @property
    def launch_bounds(self) -> Table:
        """Threads in a block."""
        at, counts = self._find(self._words == _MAX_THREADS)
        found = np.zeros(self._sections, np.int64)
        threads = self._value(at, 0) * self._value(at, 1) * self._value(at, 2)
        found[self._described.repeat(counts)] = threads
        return found

    @property
    def registers(self) -> Table:
        """For each thread."""
        at, _ = self._find(self._words == _REGCOUNT)
        at = at[self._value(at, 0) < len(self._symbol_sections)]
        found = np.zeros(self._sections, np.int64)
        found[self._symbol_sections[self._value(at, 0)]] = self._value(at, 1)
        return found

    @cached_property
    def parameters(self) -> Table:
        """A tuple with the size of each, in order."""
        found = np.empty(self._sections, object)
        found.fill(())
        for header, shift in (_KPARAM_INFO, 18), (_KPARAM_INFO_V2, 0):
            if (is_header := self._words == header).any():
                at, counts = self._find(is_header)
                found[self._described[counts > 0]] = self._sizes(at, counts[counts > 0], shift)
        return found

    @cached_property
    def externs(self) -> dict[int, tuple[int, ...]]:
        """The symbols of what it calls outside the cubin, such as the driver's `vprintf`."""
        at, counts = self._find(self._words.astype(np.uint16) == _EXTERNS)
        starts, ends = at + 1, at + 1 + (self._words[at] >> _SIZE_SHIFT) // 4
        found: dict[int, tuple[int, ...]] = defaultdict(tuple)
        kernels, words = self._described.repeat(counts).tolist(), self._words.data
        for kernel, start, end in zip(kernels, starts.tolist(), ends.tolist(), strict=True):
            found[kernel] += tuple(words[start:end])
        return found

    def _sizes(self, at: Table, counts: Table, shift: int) -> Table:
        ordinals, sizes = self._value(at, 1) & 0xFFFF, self._value(at, 2) >> shift & 0xFFFF
        starts = counts.cumsum() - counts
        # A template's instantiations have few distinct lists, so each is built once, by its hash.
        mixed = (ordinals << 16 | sizes) * _ODD_MULTIPLIER
        hashes = np.add.reduceat((mixed ^ mixed >> 29) * _ODD_MULTIPLIER, starts).tolist()
        lists = {}
        for key, sample in dict(zip(hashes, range(len(hashes)), strict=True)).items():
            own = slice(starts[sample], starts[sample] + counts[sample])
            lists[key] = tuple(sizes[own][ordinals[own].argsort()].tolist())
        return np.fromiter(map(lists.__getitem__, hashes), object, len(hashes))

    def _find(self, is_header: Table) -> tuple[Table, Table]:
        """Where the attributes of one kind are, and how many of them each table has."""
        at = is_header.nonzero()[0]
        first = at.searchsorted(self._starts)
        counts = np.maximum(at.searchsorted(self._ends) - first, 0)
        # Other sections may lie between the tables.
        return at if counts.sum() == len(at) else at[spans(first, counts)], counts

    def _value(self, places: Table, word: int) -> Table:
        return np.asarray(self._words.take(places + (1 + word), mode="clip"), np.int64)
