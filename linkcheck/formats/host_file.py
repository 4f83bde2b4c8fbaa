"""A linked ELF file as the loader would lay it out, without loading it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np

from linkcheck.formats.elf import Elf
from linkcheck.formats.elf_tables import SHF_EXECINSTR
from linkcheck.formats.region import MalformedError, Region, decode
from linkcheck.formats.symbols import Symbols
from linkcheck.formats.tables import Table, among, locate, within
from linkcheck.model.values import CONTENT, IMPORT, MASK, Symbolic, Value

PAGE = 1 << 14
CHUNK = 1 << 20
_CACHED_PAGES = 256
_MAX_STRING = 1 << 20
_POINTER_SECTIONS = (".data", ".got")  # Where a program keeps tables of pointers.
POINTER_LIST = ".rela.linkcheck"  # Our own link of objects lists them all, which saves a search.
# The one encoding of .eh_frame_hdr that linkers write: a count, then 32-bit relative addresses.
_SEARCH_TABLE = b"\x01\x1b\x03\x3b"


def _extent(parts: list[range]) -> range:
    return range(min((p.start for p in parts), default=0), max((p.stop for p in parts), default=0))


def _holding(parts: list[range], address: int) -> range | None:
    for part in parts:
        if part.start <= address < part.stop:
            return part
    return None


class HostFile:
    def __init__(self, elf: Elf) -> None:
        self.elf, self._region = elf, elf.region
        self.machine, self.entry = elf.machine, elf.entry
        self.is_position_independent = not elf.has_fixed_addresses
        self._sections = [section for section in elf.sections if section.is_loaded]
        # For each segment, its first address and its bytes in the file, which must all be there.
        self._loaded = [
            (segment.addresses.start, elf.region.part(segment.offset, segment.file_size))
            for segment in self.elf.segments
            if segment.type == "PT_LOAD"
        ]
        # The same as plain numbers, for `peek`: the first address, the end, and the way to offsets.
        self._spans = [
            (first, first + part.size, part.start - elf.region.start - first)
            for first, part in self._loaded
        ]
        self.code = [s.addresses for s in self._sections if s.flags & SHF_EXECINSTR]
        self.loaded = [section.addresses for section in self._sections]
        self.extent = _extent(self.loaded)
        self._got_plt = self.sections_named(".got.plt")
        self._read_only = self.sections_named(".got", ".data.rel.ro") + [
            s.addresses
            for s in elf.segments
            if s.type == "PT_GNU_RELRO" or (s.type == "PT_LOAD" and not s.is_writable)
        ]
        self.symbols = Symbols(self.elf)
        self._page = lru_cache(_CACHED_PAGES)(self._read_page)

    def sections_named(self, *names: str) -> list[range]:
        return [section.addresses for section in self._sections if section.name in names]

    def is_code(self, address: Value) -> bool:
        return isinstance(address, int) and _holding(self.code, address) is not None

    def is_read_only(self, address: int) -> bool:
        return _holding(self._read_only, address) is not None

    def at(self, address: int) -> Region:
        """The file from `address` to the end of its segment."""
        for first, segment in self._loaded:
            if 0 <= (skip := address - first) < segment.size:
                return segment.part(skip, segment.size - skip)
        raise MalformedError(f"address {address:#x} is not in the file")

    def peek(self, address: int, size: int) -> bytes:
        """Up to `size` bytes, which is at most a PAGE. Fewer where the file holds no more."""
        for first, end, shift in self._spans:
            if first <= address < end:
                page, start = divmod(address + shift, PAGE)
                return self._page(page)[start : start + min(size, end - address)]
        return b""

    def _read_page(self, page: int) -> bytes:
        # With the next page too, so that no read has to join two.
        return self._region.read(page * PAGE, min(2 * PAGE, self._region.size - page * PAGE))

    def string(self, address: int) -> str | None:
        text = b""
        while len(text) < _MAX_STRING and (more := self.peek(address + len(text), 512)):
            head, terminator, _ = more.partition(b"\0")
            text += head
            if terminator:
                return decode(text)
        return None

    def pointer(self, address: int) -> Value:
        """The word at `address` when the program starts."""
        offsets, table = self._relocated, self.elf.relocations
        index = bisect_left(offsets, address)
        if index == len(offsets) or offsets[index] != address:
            word = self.peek(address, 8)  # RELR and fixed-address files keep pointers in place.
            return int.from_bytes(word, "little") if len(word) == 8 else None
        _, _, symbol, addend = table[index].item()
        if not symbol:
            return int(addend) & MASK
        name, value = self.symbols.dynamic(symbol)
        return Symbolic(IMPORT, name, addend) if value is None else value + addend

    def load(self, address: int, size: int) -> Value:
        """What code reads at `address`, whenever it runs."""
        if not (self.is_read_only(address) or _holding(self._got_plt, address)):
            return Symbolic(CONTENT, address) if size == 8 else None
        if size == 8:
            return self.pointer(address)
        data = self.peek(address, size)
        return int.from_bytes(data, "little") if len(data) == size < 8 else None

    @cached_property
    def pointers(self) -> tuple[Table, Table]:
        """The address of each word of data that may point into this file, and where it points."""
        table = self.elf.relocations
        # -fpatchable-function-entry lists every function, for tools and not for the program.
        if listed := self.sections_named("__patchable_function_entries"):
            table = table[~within(table["offset"].astype(np.int64), listed)]
        holders = [table["offset"].astype(np.int64)]
        targets = [table["addend"] + self.symbols.dynamic_rows(table["symbol"])["value"]]
        # RELR and fixed-address files keep pointers in place, where any word may be one.
        is_in_place = not self.is_position_independent or self.sections_named(".relr.dyn")
        for section in self._sections if is_in_place and not self.elf.named(POINTER_LIST) else ():
            if section.name.startswith(_POINTER_SECTIONS) or (
                section.name.startswith(".rodata") and not self.is_position_independent
            ):
                start, stop = section.addresses.start, section.addresses.stop
                for address, chunk in self.chunks(range(start + 7 & ~7, stop)):
                    words = np.frombuffer(chunk, "<i8", len(chunk) // 8)
                    indices = np.flatnonzero(within(words, [self.extent]))
                    indices = indices[within(words[indices], self.loaded)]
                    holders.append(address + 8 * indices)
                    targets.append(words[indices])
        return np.concatenate(holders), np.concatenate(targets).astype(np.int64)

    def pointers_to(self, targets: Table) -> Iterator[tuple[int, int]]:
        """The address of each word of data that points at one of `targets`, with that target."""
        holders, values = self.pointers
        hits = among(values, targets)
        return zip(holders[hits].tolist(), values[hits].tolist(), strict=True)

    @cached_property
    def far_origins(self) -> set[int]:
        """What -mcmodel=large code counts from: with -fPIC the GOT, and otherwise zero. A program
        at fixed addresses may have both kinds."""
        tables = self.sections_named(".got.plt") or self.sections_named(".got")
        origin = tables[0].start if tables else 0
        return {origin} if self.is_position_independent else {origin, 0}

    def offset_table(self) -> tuple[Table, Table, Table]:
        """For each slot of the GOT: its address, its target, and its symbol's index if imported."""
        slots, values = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for section in sorted(self.sections_named(".got", ".got.plt"), key=lambda s: s.start):
            for address, chunk in self.chunks(section):
                values.append(np.frombuffer(chunk, "<i8", len(chunk) // 8))
                slots.append(address + 8 * np.arange(len(values[-1])))
        addresses, targets = np.concatenate(slots), np.concatenate(values)
        index, is_slot = locate(addresses, self.elf.relocations["offset"])
        index, table = index[is_slot], self.elf.relocations[is_slot]
        symbols = self.symbols.dynamic_rows(table["symbol"])
        targets[index] = table["addend"] + symbols["value"]
        imports = np.zeros(len(addresses), np.int64)
        imports[index] = np.where(symbols["section"], 0, table["symbol"])
        return addresses, targets, imports

    def chunks(self, addresses: range, overlap: int = 0) -> Iterator[tuple[int, bytes]]:
        """A large range piece by piece. Each piece runs `overlap` bytes into the next."""
        if not self.peek(addresses.start, 1):
            return
        region = self.at(addresses.start)
        size = min(addresses.stop - addresses.start, region.size)
        for offset in range(0, size, CHUNK):
            yield addresses.start + offset, region.read(offset, min(CHUNK + overlap, size - offset))

    @cached_property
    def _relocated(self) -> memoryview:
        return self.elf.relocations["offset"].astype(np.int64).data

    def initializers(self) -> Iterator[int]:
        """The functions that run before the program does."""
        for section in self.sections_named(".init_array", ".ctors"):
            size = min(section.stop - section.start, self._region.size)
            for address in range(section.start, section.start + size, 8):
                if isinstance(entry := self.pointer(address), int) and self.is_code(entry):
                    yield entry

    def function_at(self, address: int) -> range | None:
        """From the start of the function to the start of the next. Stripping keeps these."""
        starts = self.function_starts
        index = bisect_right(starts, address)
        section = _holding(self.code, address)
        if index == 0 or section is None or starts[index - 1] < section.start:
            return None
        end = starts[index] if index < len(starts) else section.stop
        return range(starts[index - 1], min(end, section.stop))

    @cached_property
    def function_starts(self) -> memoryview:
        for section in self.sections_named(".eh_frame_hdr"):
            if self.peek(section.start, 4) == _SEARCH_TABLE:
                region = self.at(section.start)
                count = int.from_bytes(region.read(8, 4), "little")
                pairs = np.frombuffer(region.read(12, 8 * count), "<i4")
                return (np.sort(pairs[::2]).astype(np.int64) + section.start).data
        return np.zeros(0, np.int64).data
