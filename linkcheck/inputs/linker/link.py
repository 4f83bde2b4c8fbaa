"""Merges symbols, lays out sections and applies relocations, as a linker does.

The result is a fixed-address executable that exports nothing: what a library exports is not
decided until the real link.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, compress, filterfalse
from typing import NamedTuple

import numpy as np

from linkcheck.formats import elf_tables as elf
from linkcheck.formats.region import MalformedError, Region, about
from linkcheck.formats.tables import Table, distinct
from linkcheck.inputs.files import Spool
from linkcheck.inputs.linker import output
from linkcheck.inputs.linker.areas import Area
from linkcheck.inputs.linker.machines import MACHINES, STUB_BYTES, Origin, Relocation, Target
from linkcheck.inputs.linker.output import BASE, PAGE
from linkcheck.inputs.linker.patchwork import Patchwork
from linkcheck.inputs.linker.unit import Unit
from linkcheck.model.grouping import group_by
from linkcheck.model.wording import some
from linkcheck.workers import in_workers

MAX_HOST_BYTES = (1 << 31) - BASE  # What a 32-bit displacement reaches.
_MAX_SLOTS = 1 << 23
_R_NONE = 0  # The relocation that does nothing, on every machine.
_BATCH_BYTES = 16 << 20  # Of objects. Relocating each one alone costs more than the work itself.


class _Patches(NamedTuple):
    """Relocations, with their symbols resolved."""

    types: Table
    places: Table
    symbols: Table
    addends: Table


class _Placed(NamedTuple):
    symbols: Table  # Those that survive, as the output has them.
    functions: Table  # Where each starts.
    patches: _Patches


def _batches(units: Sequence[Unit]) -> list[list[Unit]]:
    ends = dict(zip(units, accumulate(unit.region.size for unit in units), strict=True))
    return list(group_by(units, lambda unit: ends[unit] // _BATCH_BYTES).values())


class Link:
    def __init__(self, units: Sequence[Unit], machine: str, spool: Spool, jobs: int = 1) -> None:
        self.problems: list[str] = []
        self._machine, self._spool = MACHINES[machine], spool
        self._sizes = dict.fromkeys(Area, 0)
        self._units, self._wrapper_ends, groups = units, [], set[str]()
        self._borrowed: list[tuple[Area, int, Region]] = []
        for unit in units:
            with about(unit.name):
                unit.place(groups, self._sizes)
                self._borrowed += unit.borrowed()
            self._wrapper_ends.append(self._sizes[Area.WRAPPERS])
        self._imports = self._undefined()
        self._starts = self._lay_out()
        self._image = spool.reserve(
            int(self._starts[Area.FATBIN]) + self._sizes[Area.FATBIN] - BASE
        )
        self._addresses = self._resolve()
        self._slots: dict[int, int] = {}  # In the offset table, by the address that each holds.
        self._unknown: set[int] = set()
        self._pointers = [np.zeros(0, elf.RELA)]
        symbols, functions, batches = list[Table](), list[Table](), _batches(units)
        with in_workers(lambda n: list(map(self._place, batches[n])), len(batches), jobs) as placed:
            for batch in placed:
                symbols += (each.symbols for each in batch)
                functions += (each.functions for each in batch)
                columns = zip(*(each.patches for each in batch), strict=True)
                self._apply(_Patches(*map(np.concatenate, columns)))
        if self._unknown:
            kinds = some(map(str, sorted(self._unknown)))
            self.problems.append(f"relocations of type {kinds} were not applied to its host code")
        self.output = self._finish(symbols, functions)

    def object_at(self, wrapper: int) -> str:
        index = bisect_right(self._wrapper_ends, wrapper - int(self._starts[Area.WRAPPERS]))
        return self._units[index].name

    def _undefined(self) -> list[str]:
        defined, wanted = set[str](), list[str]()
        for unit in self._units:
            defined.update(compress(unit.global_names, unit.is_defined.tolist()))
            wanted += compress(unit.global_names, (~unit.is_defined).tolist())
        return list(dict.fromkeys(filterfalse(defined.__contains__, wanted)))

    def _lay_out(self) -> Table:
        """The address of each area."""
        self._sizes[Area.PLT] = STUB_BYTES * len(self._imports)
        self._sizes[Area.GOT_PLT] = 8 * len(self._imports)
        # Room for a slot for every relocation. What stays unused is a hole in the file.
        relocations = sum(unit.region.size for unit in self._units) // elf.RELA.itemsize
        self._sizes[Area.GOT] = 8 * min(relocations, _MAX_SLOTS)
        symbols = sum(len(unit.symbols) for unit in self._units)
        self._sizes[Area.EH_FRAME_HDR] = 12 + 8 * symbols + self._sizes[Area.EH_FRAME]
        starts, address = [0], BASE + PAGE
        for area in list(Area)[1:]:
            if address - BASE > MAX_HOST_BYTES:
                raise MalformedError(f"its host code is over {MAX_HOST_BYTES >> 20:,} MiB")
            starts.append(address)
            address += self._sizes[area] + -self._sizes[area] % PAGE + PAGE
        return np.array(starts, np.int64)

    def _resolve(self) -> dict[str, int]:
        """The address of each name: of its first strong definition, or else its first weak one."""
        stubs = int(self._starts[Area.PLT])
        weak = {name: stubs + STUB_BYTES * index for index, name in enumerate(self._imports)}
        weak["_GLOBAL_OFFSET_TABLE_"] = int(self._starts[Area.GOT])
        strong: dict[str, int] = {}
        for unit in reversed(self._units):
            addresses = self._own_addresses(unit)[unit.globals].tolist()
            symbols = list(zip(unit.global_names, addresses, strict=True))
            weak.update(compress(symbols, unit.is_defined.tolist()))
            strong.update(compress(symbols, (unit.is_strong & unit.is_defined).tolist()))
        return weak | strong

    def _sections(self, unit: Unit) -> Table:
        return np.asarray(self._starts[unit.areas] + unit.offsets)

    def _own_addresses(self, unit: Unit) -> Table:
        """Of each symbol, where the object itself defines it, and 0 elsewhere."""
        addresses = self._sections(unit)[unit.homes] + unit.symbols["value"]
        return np.where(unit.areas[unit.homes] == Area.NONE.value, 0, addresses)

    def _place(self, unit: Unit) -> _Placed:
        """It changes only the file, so that a worker can do it."""
        with about(unit.name):
            for area, offset, data in unit.contents():
                self._write(int(self._starts[area]) + offset, [memoryview(data)])
            return self._placed(unit)

    def _placed(self, unit: Unit) -> _Placed:
        sections, own = self._sections(unit), self._own_addresses(unit)
        bound = own.copy()
        bound[unit.globals] = list(map(self._addresses.__getitem__, unit.global_names))

        table, owners = unit.relocations()
        places, values = sections[owners] + table["offset"], bound[table["symbol"]]
        # Of the unwinding data only the relocations matter, so it stays a hole in the file.
        is_unwinding = unit.areas[owners] == Area.EH_FRAME.value
        types = np.where(is_unwinding, _R_NONE, table["type"])
        patches = _Patches(types, places, values, table["addend"])

        # Unwinding data names the start of every function, even in a stripped object.
        kinds, areas = unit.symbols["info"] & 0xF, unit.areas[unit.homes]
        is_code = areas == Area.TEXT.value
        is_start = is_unwinding & is_code[table["symbol"]]
        functions = [
            (own[table["symbol"]] + table["addend"])[is_start],
            own[(kinds == elf.STT_FUNC) & is_code],
        ]

        is_named = (kinds == elf.STT_FUNC) | (kinds == elf.STT_OBJECT)
        is_kept = is_named & (own != 0) & (own == bound) | (kinds == elf.STT_FILE)
        symbols = unit.symbols.compress(is_kept)
        symbols["value"], symbols["section"] = own[is_kept], areas[is_kept]
        return _Placed(symbols, np.concatenate(functions), patches)

    def _apply(self, patches: _Patches) -> None:
        for kind in distinct(patches.types).tolist():
            if how := self._machine.relocations.get(kind):
                chosen = (patches.types == kind).nonzero()[0]
                self._relocate(how, *(column[chosen] for column in patches[1:]))
            elif kind not in self._machine.ignored:
                self._unknown.add(kind)

    def _relocate(self, how: Relocation, places: Table, symbols: Table, addends: Table) -> None:
        match how.target:
            case Target.SYMBOL:
                values = symbols + addends
            case Target.SLOT:
                values = self._slots_for(symbols) + addends
            case Target.SLOT_OF_SUM:
                values = self._slots_for(symbols + addends)
            case Target.ZERO:
                values = addends
        match how.origin:
            case Origin.PLACE:
                values = values - places
            case Origin.PAGE:
                values = (values & -PAGE) - (places & -PAGE)
            case Origin.TABLE:
                values = values - self._starts[Area.GOT]
        if (how.target, how.origin, how.size) == (Target.SYMBOL, Origin.ZERO, 8):
            self._list_pointers(places, values)

        first = int(places.min())
        span = self._image.part(first - BASE, int(places.max()) - first + how.size)
        starts = span.size - how.size + 1  # A word may start at any byte.
        memory: Table = np.ndarray(starts, f"<u{how.size}", self._spool.edit(span), strides=(1,))
        words = memory[places - first].astype(np.uint64)
        for source, width, position in how.fields:
            mask = np.uint64((1 << width) - 1)
            words &= ~(mask << position)
            words |= (values.astype(np.uint64) >> source & mask) << position
        memory[places - first] = words

    def _list_pointers(self, places: Table, values: Table) -> None:
        is_data = places >= self._starts[Area.RODATA]
        listed = np.zeros(np.count_nonzero(is_data), elf.RELA)
        listed["offset"], listed["addend"] = places[is_data], values[is_data]
        self._pointers.append(listed)

    def _slots_for(self, targets: Table) -> Table:
        slots = [self._slots.setdefault(t, len(self._slots)) for t in targets.tolist()]
        if 8 * len(self._slots) > self._sizes[Area.GOT]:
            raise MalformedError("its global offset table would be too large")
        return np.asarray(self._starts[Area.GOT] + 8 * np.array(slots, np.int64))

    def _write(self, address: int, chunks: Iterable[bytes | memoryview]) -> None:
        self._spool.write(self._image.part(address - BASE, 0), chunks)

    def _finish(self, symbols: Sequence[Table], functions: Sequence[Table]) -> Region:
        stubs, got, got_plt = map(int, self._starts[[Area.PLT, Area.GOT, Area.GOT_PLT]])
        bindings, code = [], []
        for index in range(len(self._imports)):
            stub, slot = stubs + STUB_BYTES * index, got_plt + 8 * index
            code.append(self._machine.stub(stub, slot))
            bindings.append((slot, self._machine.bind_call, index + 1, 0))
            if stub in self._slots:
                bindings.append(
                    (got + 8 * self._slots[stub], self._machine.bind_data, index + 1, 0)
                )
        self._write(stubs, [b"".join(code)])
        self._write(got, [np.array([*self._slots], "<i8").tobytes()])
        self._sizes[Area.GOT] = 8 * len(self._slots)
        listing = output.function_index(functions, int(self._starts[Area.EH_FRAME_HDR]))
        if len(listing) > self._sizes[Area.EH_FRAME_HDR]:
            raise MalformedError("its unwinding data is corrupt")
        self._write(int(self._starts[Area.EH_FRAME_HDR]), [listing])
        self._sizes[Area.EH_FRAME_HDR] = len(listing)
        areas = {area: (int(self._starts[area]), self._sizes[area]) for area in list(Area)[1:]}
        named = list(zip(symbols, (unit.names for unit in self._units), strict=True))
        pointers = np.concatenate(self._pointers)
        tables = output.Tables(self._imports, np.array(bindings, elf.RELA), pointers, named)
        file = output.finish(self._spool, self._image, self._machine.number, areas, tables)
        starts = (file.start + self._starts - BASE).tolist()
        return Patchwork.of(file, {starts[area] + at: data for area, at, data in self._borrowed})
