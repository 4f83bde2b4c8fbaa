"""Which instruction calls or names which address, for a whole file.

One NumPy pass finds them, so that the interpreter runs only where there is something to see. Calls
through the procedure linkage table and loads from the offset table count for what they lead to.
"""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from linkcheck.formats.tables import (
    Table,
    among,
    distinct,
    locate,
    sorting_order,
    spans,
    table,
    within,
)
from linkcheck.isa.machine import Machine, Reference
from linkcheck.model.values import IMPORT, Symbolic, Value

_PAGE = 4096
_FIRST_IMPORT = 1 << 62  # An import has no address, so its symbol's index is added to this.
_MAX_FAR_CODE_BYTES = 2 << 20
_NOT_THE_PROGRAM_S = (".got", ".got.plt")
_NOTHING: Table = np.zeros(0, np.int64)


class Edges:
    """Instructions in address order, and the address that each refers to."""

    def __init__(self, sites: Table, targets: Table) -> None:
        order = np.argsort(sites, kind="stable") if (sites[1:] < sites[:-1]).any() else slice(None)
        self.sites, self.targets = sites[order], targets[order]

    def to(self, targets: Collection[int]) -> "Edges":
        order, keys = self._by_target
        wanted = distinct(table(targets))
        first = keys.searchsorted(wanted)
        counts = keys.searchsorted(wanted, "right") - first
        hits = order[spans(first, counts)]
        return Edges(self.sites[hits], self.targets[hits])

    def joined(self, other: "Edges") -> "Edges":
        if not len(other.sites):
            return self
        return Edges(np.append(self.sites, other.sites), np.append(self.targets, other.targets))

    def into(self, addresses: range) -> Table:
        """The sites that refer to any of the addresses."""
        order, keys = self._by_target
        first, last = keys.searchsorted([addresses.start, addresses.stop])
        return self.sites[order[first:last]]

    def last_target(self, address: int) -> int:
        """The highest target up to `address`, or 0."""
        keys = self._by_target[1]
        index = keys.searchsorted(address, "right")
        return int(keys[index - 1]) if index else 0

    @cached_property
    def _by_target(self) -> tuple[Table, Table]:
        order = sorting_order(self.targets)
        return order, self.targets[order]

    def targets_at(self, sites: Collection[int]) -> set[int]:
        first, last = self.sites.searchsorted([min(sites, default=0), max(sites, default=0) + 1])
        pairs = zip(self.sites[first:last].tolist(), self.targets[first:last].tolist(), strict=True)
        return {target for site, target in pairs if site in sites}

    def targets_from(self, code: range) -> list[int]:
        first, last = self.sites.searchsorted(code.start), self.sites.searchsorted(code.stop)
        found: list[int] = self.targets[first:last].tolist()
        return found


class References:
    def __init__(self, machine: Machine) -> None:
        self._file = file = machine.file
        self._starts: Table = np.asarray(file.function_starts)
        self._zero_and_starts: Table = np.append(0, self._starts)
        self._stubs = file.sections_named(".plt", ".plt.sec", ".plt.got")
        found = {kind: ([_NOTHING], [_NOTHING]) for kind in Reference}
        origins = table(file.far_origins)
        for kind, sites, targets in machine.isa.references(file):
            if kind is Reference.CALL:  # Most bytes that only look like a call lead nowhere.
                is_real = locate(self._starts, targets)[1] | within(targets, self._stubs)
                sites, targets = sites[is_real], targets[is_real]
            elif kind is Reference.WORD:
                is_pointer = within(targets, file.sections_named(".got", ".data.rel.ro", ".data"))
                kind, sites, targets = Reference.ADDRESS, sites[is_pointer], targets[is_pointer]
            elif kind is Reference.FROM_TABLE:
                sites = np.tile(sites, len(origins))
                targets = np.add.outer(origins, targets).ravel()
                is_real = within(targets, file.loaded)
                sites, targets = sites[is_real], targets[is_real]
            if kind in (Reference.ADDRESS, Reference.CALL_THROUGH, Reference.FROM_TABLE):
                targets = self._through_offset_table(targets)
            found[kind][0].append(sites)
            found[kind][1].append(targets)
        edges = {kind: Edges(*map(np.concatenate, parts)) for kind, parts in found.items()}
        self.mentions, self._pages = edges[Reference.ADDRESS], edges[Reference.PAGE]
        self.sizes = edges[Reference.SIZE]
        direct, indirect = edges[Reference.CALL], edges[Reference.CALL_THROUGH]

        # A stub leads to whatever its first reference names.
        sites = np.concatenate([indirect.sites, self.mentions.sites])
        in_stub = within(sites, self._stubs)
        targets = np.concatenate([indirect.targets, self.mentions.targets])
        self._exits = Edges(sites[in_stub], targets[in_stub])
        outside = ~within(self.mentions.sites, self._stubs)
        self.mentions = Edges(self.mentions.sites[outside], self.mentions.targets[outside])
        sites = np.concatenate([direct.sites, indirect.sites])
        targets = np.concatenate([self._through_stubs(direct.targets), indirect.targets])
        outside = ~within(sites, self._stubs)
        self.calls = Edges(sites[outside], targets[outside])
        self.unread = 0
        self._add_far_references(machine, edges[Reference.FROM_TABLE])

    def _add_far_references(self, machine: Machine, far: Edges) -> None:
        """With -mcmodel=large calls go through a register, so only running the code finds them."""
        if not len(far.sites):
            return
        targets = self._through_stubs(far.targets)
        self.mentions = self.mentions.joined(Edges(far.sites, targets))
        is_callable = locate(self._starts, targets)[1] | (targets >= _FIRST_IMPORT)
        callers = distinct(self.functions(far.sites[is_callable])).tolist()
        found, left = dict[int, int | None](), _MAX_FAR_CODE_BYTES
        for code in sorted(filter(None, map(self._file.function_at, callers)), key=len):
            if (left := left - len(code)) < 0:
                self.unread += 1
            else:
                found |= {
                    call.site: self.callee(call.target) for call in machine.run(code.start).calls
                }
        known = {site: callee for site, callee in found.items() if callee is not None}
        self.calls = self.calls.joined(Edges(table(known), table(known.values())))

    @cached_property
    def pointers(self) -> Edges:
        """The words of data that hold an address, other than those of the loader and of tools."""
        holders, targets = self._file.pointers
        is_data = ~within(holders, self._file.sections_named(*_NOT_THE_PROGRAM_S))
        return Edges(holders[is_data], targets[is_data])

    @cached_property
    def _slots(self) -> tuple[Table, Table]:
        slots, values, symbols = self._file.offset_table()
        return slots, np.where(symbols > 0, symbols + _FIRST_IMPORT, values)

    def _through_offset_table(self, targets: Table) -> Table:
        slots, values = self._slots
        if len(slots):
            near = np.flatnonzero((targets >= slots[0]) & (targets <= slots[-1]))
            index, is_slot = locate(slots, targets[near])
            targets[near[is_slot]] = values[index[is_slot]]
        return targets

    def _through_stubs(self, targets: Table) -> Table:
        is_stub = within(targets, self._stubs)
        exits = np.append(self._exits.targets, 0)
        targets[is_stub] = exits[np.searchsorted(self._exits.sites, targets[is_stub])]
        return targets

    def imported(self, name: str) -> list[int]:
        """What stands for the import among the targets."""
        index = self._file.symbols.imports.get(name)
        return [] if index is None else [_FIRST_IMPORT + index]

    def callee(self, target: Value) -> int | None:
        """A call's target as the interpreter gave it, in the terms of `calls`."""
        if isinstance(target, Symbolic):
            return (
                next(iter(self.imported(str(target.key))), None) if target.kind == IMPORT else None
            )
        if target is not None and any(int(target) in section for section in self._stubs):
            index = self._exits.sites.searchsorted(target)
            return int(self._exits.targets[index]) if index < len(self._exits.sites) else 0
        return target

    def functions(self, sites: Table) -> Table:
        """The start of the function that holds each site, or 0."""
        return self._zero_and_starts[self._starts.searchsorted(sites, "right")]

    def callers(self, targets: Collection[int]) -> set[int]:
        """The functions that call one of `targets`."""
        return set(self.functions(self.calls.to(targets).sites).tolist()) - {0}

    def mentioners(self, targets: Collection[int]) -> set[int]:
        """The functions that form the address of one of `targets`."""
        return set(self.functions(self.mentions.to(targets).sites).tolist()) - {0}

    def callees(self, function: int) -> set[int]:
        code = self._file.function_at(function)
        return set(self.calls.targets_from(code)) if code else set()

    def functions_named_by(self, function: int) -> set[int]:
        """Those that it calls or takes the address of."""
        code = self._file.function_at(function) or range(0)
        targets = np.array(
            self.calls.targets_from(code) + self.mentions.targets_from(code), np.int64
        )
        return set(targets[locate(self._starts, targets)[1]].tolist())

    def sites_near(self, targets: Collection[int]) -> list[int]:
        """Instructions that may begin to form one of the addresses. Some do not."""
        # On AArch64, GCC reaches a file's static objects from one anchor, perhaps a page away.
        slots, values = self._slots
        places = [*targets, *slots[among(values, table(targets))].tolist()]
        pages = {max((place & -_PAGE) + step, 0) for place in places for step in (-_PAGE, 0, _PAGE)}
        return sorted(
            [*self.mentions.to(targets).sites.tolist(), *self._pages.to(pages).sites.tolist()]
        )
