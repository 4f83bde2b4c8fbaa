"""A host file's symbols: the dynamic ones, which stripping keeps, and those that it removes."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from linkcheck.formats import elf_tables as elf
from linkcheck.formats import tables
from linkcheck.formats.elf import Elf
from linkcheck.formats.region import MalformedError
from linkcheck.formats.tables import Table, among
from linkcheck.model.host import Binding, Export, Function

# What the host compiler is given for `add.cu`, with and without --keep.
_GENERATED = re.compile(
    r"(?:tmpxft_[0-9a-f]+_[0-9a-f]+-\d+_)?(?P<stem>.+?)(?:\.compute_\w+)?\.cudafe1\.cpp"
)
_BINDINGS = {
    elf.STB_GLOBAL: Binding.STRONG,
    elf.STB_WEAK: Binding.WEAK,
    elf.STB_GNU_UNIQUE: Binding.UNIQUE,
}


class _Defined(NamedTuple):
    name: str
    binding: Binding
    extent: range


def _is_a(symbols: Table, kind: int) -> Table:
    return np.asarray(symbols["info"] & elf.TYPE_MASK == kind)


class Symbols:
    def __init__(self, file: Elf) -> None:
        self._file = file
        self._dynamic, self._dynamic_names = file.symbols("SHT_DYNSYM")
        self.function = cache(self._function)

    @cached_property
    def _static(self) -> tuple[Table, elf.Strings]:
        return self._file.symbols("SHT_SYMTAB")

    def dynamic(self, index: int) -> tuple[str, int | None]:
        """A dynamic symbol's name, and its address if this file defines it."""
        if index >= len(self._dynamic):
            raise MalformedError("a relocation names a symbol that does not exist")
        name, _, _, section, value, _ = self._dynamic.item(index)
        return self._dynamic_names[name], value if section else None

    def dynamic_rows(self, indices: Table) -> Table:
        """An index past the table gives a row of zeros."""
        rows = np.append(self._dynamic, np.zeros(1, elf.SYMBOL))
        return rows.take(np.minimum(indices, len(rows) - 1))

    @cached_property
    def soname(self) -> str | None:
        return next((entry.soname for entry in self._file.dynamic("DT_SONAME")), None)

    @cached_property
    def needed(self) -> list[str]:
        return [entry.needed for entry in self._file.dynamic("DT_NEEDED")]

    @cached_property
    def imports(self) -> Mapping[str, int]:
        """By name, the index of each symbol that another file must define."""
        indices = np.flatnonzero((self._dynamic["section"] == 0) & (self._dynamic["name"] != 0))
        names = map(self._dynamic_names.__getitem__, self._dynamic["name"][indices].tolist())
        return dict(zip(names, indices.tolist(), strict=True))

    @cached_property
    def required(self) -> list[str]:
        is_weak = self._dynamic["info"] >> elf.BINDING_SHIFT == elf.STB_WEAK
        return [name for name, index in self.imports.items() if not is_weak[index]]

    @property
    def has_static_runtime(self) -> bool:
        return "__cudaRegisterFatBinary" not in self.imports and not any(
            name.startswith("libcudart") for name in self.needed
        )

    @cached_property
    def exports(self) -> Mapping[str, Export]:
        # A file's own use of a symbol can be redirected only if it goes through a relocation.
        is_relocated = np.zeros(len(self._dynamic) + 1, bool)
        is_relocated[np.minimum(self._file.relocations["symbol"], len(self._dynamic))] = True
        found, versions = {}, self._file.symbol_versions()
        writable = {section.number for section in self._file.named(".data", ".bss")}
        for index, (name, info, other, section, value, size) in enumerate(self._dynamic.tolist()):
            kind, binding = info & elf.TYPE_MASK, _BINDINGS.get(info >> elf.BINDING_SHIFT)
            if section and binding is not None and kind in (elf.STT_FUNC, elf.STT_OBJECT):
                found[self._dynamic_names[name]] = Export(
                    value,
                    size,
                    is_function=kind == elf.STT_FUNC,
                    is_writable=section in writable,
                    binding=binding,
                    is_preemptible=bool(is_relocated[index]) and not other & elf.VISIBILITY_MASK,
                    version=versions.get(index),
                )
        return found

    @cached_property
    def inline_variables(self) -> set[int]:
        """The address of each that is writable and may be a header's: it is weak, a function's
        `static` variable, or the guard of an initialiser."""
        found = set()
        sections = self._file.named(".bss", ".data")
        writable = tables.table(s.number for s in sections if ".rel.ro" not in s.name)
        for table, names in ((self._dynamic, self._dynamic_names), self._static):
            rows = table[_is_a(table, elf.STT_OBJECT) & among(table["section"], writable)]
            for offset, info, address in rows[["name", "info", "value"]].tolist():
                name, binding = names[offset], _BINDINGS.get(info >> elf.BINDING_SHIFT)
                if binding in (Binding.WEAK, Binding.UNIQUE) or name.startswith(("_ZZ", "_ZGV")):
                    found.add(address)
        return found

    def _function(self, address: int) -> Function:
        """For an address in data, it has the name and binding of the object there."""
        if (found := self._last_symbol(address)) and address in found.extent:
            return Function(address, found.name, found.binding)
        return Function(address, None, Binding.UNKNOWN)

    def address_of(self, name: str) -> int | None:
        """Of any symbol that the file defines. It searches the tables each time."""
        spelling = re.escape(name.encode(errors="replace") + b"\0")
        for table, names in ((self._dynamic, self._dynamic_names), self._static):
            offsets = tables.table(found.start() for found in re.finditer(spelling, bytes(names)))
            rows = table[among(table["name"], offsets) & (table["section"] != 0)]
            if len(rows):
                return int(rows["value"][0])
        return None

    def extent(self, address: int) -> range | None:
        """Of the function or object that holds the address."""
        found = self._last_symbol(address)
        return found.extent if found and address in found.extent else None

    def _last_symbol(self, address: int) -> _Defined | None:
        """The last function or object that starts at or before the address."""
        starts, indices = self._by_address
        if not (position := bisect_right(starts, address)):
            return None
        return self._defined(indices[bisect_left(starts, starts[position - 1])])

    def strong_names(self, address: int) -> set[str]:
        starts, indices = self._by_address
        first, last = bisect_left(starts, address), bisect_right(starts, address)
        here = map(self._defined, indices[first:last])
        return {symbol.name for symbol in here if symbol.binding is Binding.STRONG}

    def _defined(self, index: int) -> _Defined:
        table, names = self._dynamic, self._dynamic_names
        if index >= len(table):
            index, (table, names) = index - len(table), self._static
        offset, info, _, _, start, size = table.item(index)
        binding = _BINDINGS.get(info >> elf.BINDING_SHIFT, Binding.UNKNOWN)
        return _Defined(names[offset], binding, range(start, start + max(size, 1)))

    @cached_property
    def _by_address(self) -> tuple[memoryview, memoryview]:
        """Addresses in order, and their indices in the two tables joined, dynamic symbols first."""
        rows = np.concatenate([self._dynamic, self._static[0]])
        is_wanted = _is_a(rows, elf.STT_FUNC) | _is_a(rows, elf.STT_OBJECT)
        indices = np.flatnonzero(is_wanted & (rows["section"] != 0))
        starts = rows["value"][indices].astype(np.int64)
        order = np.argsort(starts, kind="stable")
        return starts[order].data, indices[order].data

    def addresses(self) -> list[int]:
        """Of every function and object that has a symbol."""
        return list(self._by_address[0])

    def function_address(self, name: str) -> int | None:
        return self._c_functions.get(name)

    @cached_property
    def _c_functions(self) -> Mapping[str, int]:
        table, names = self._static
        table = table[_is_a(table, elf.STT_FUNC) & (table["section"] != 0)]
        # To leave out the many C++ names, `_Z...`.
        text = np.frombuffer(bytes(names) or b"\0", np.uint8)
        table = table[text.take(table["name"] + 1, mode="clip") != ord("Z")]
        return {names[offset]: value for offset, value in table[["name", "value"]].tolist()}

    def local_functions(self, objects: Collection[int]) -> Iterator[tuple[int, int]]:
        """Each `static` function of a translation unit that defines one of `objects`, with that
        object."""
        table, units = self._static[0], self._units
        # Linkers list hidden symbols here too: still marked, or after a FILE that has no name.
        is_static = (table["other"] & elf.VISIBILITY_MASK == 0) & (units >= 0)
        is_given = (table["info"] == elf.STT_OBJECT) & among(table["value"], tables.table(objects))
        is_given &= is_static & (table["name"][units] != 0)
        owners = dict(zip(units[is_given].tolist(), table["value"][is_given].tolist(), strict=True))
        is_wanted = is_static & (table["info"] == elf.STT_FUNC) & among(units, tables.table(owners))
        addresses = table["value"][is_wanted].tolist()
        return zip(addresses, map(owners.__getitem__, units[is_wanted].tolist()), strict=True)

    def source_file(self, address: int) -> str | None:
        """The CUDA source that defines the static object at `address`."""
        if (offset := self._unit_names.get(address)) is None:
            return None
        name = self._static[1][offset]
        if generated := _GENERATED.fullmatch(name):
            return f"{generated['stem']}.cu"
        return name if name.endswith(".cu") else None

    @cached_property
    def _units(self) -> Table:
        """For each symbol the index of the last FILE symbol, which starts its translation unit."""
        is_file = self._static[0]["info"] == elf.STT_FILE
        return np.maximum.accumulate(np.where(is_file, np.arange(len(is_file)), -1))

    @cached_property
    def _unit_names(self) -> dict[int, int]:
        table, units = self._static[0], self._units
        # An empty symbol only marks an end, as `__TMC_END__` does where the first wrapper starts.
        is_object = (table["info"] == elf.STT_OBJECT) & (table["size"] > 0) & (units >= 0)
        names = table["name"][units[is_object]].tolist()
        return dict(zip(table["value"][is_object].tolist(), names, strict=True))
