"""Which functions lead to a kernel or a variable."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from linkcheck.isa.machine import Machine
from linkcheck.model import names
from linkcheck.model.host import Function, HandleCode
from linkcheck.recover.host.handles import handle_code
from linkcheck.recover.host.kernel_queries import Inquiries
from linkcheck.recover.host.layout import Layout
from linkcheck.recover.host.references import Edges, References
from linkcheck.recover.host.registrations import RegistrationWalk
from linkcheck.recover.host.runtime import Runtime

_NEAR_BYTES = 1 << 16
_VTABLE_HEADER = 16  # Bytes: an offset, and a pointer to the type's description.


class LinkedCalls:
    def __init__(
        self, machine: Machine, references: References, runtime: Runtime, walk: RegistrationWalk
    ) -> None:
        self._file, self._isa, self._references = machine.file, machine.isa, references
        self._runtime, self._walk = runtime, walk
        self._inquiries = Inquiries(machine, references, runtime)
        self._layout = Layout(machine.file, references, runtime, walk)

    def function(self, address: int) -> Function:
        return self._file.symbols.function(address)

    def users(self, addresses: Collection[int]) -> Mapping[int, frozenset[int]]:
        references = self._references
        found = {a: self._table_users(a) if self.is_data(a) else set[int]() for a in addresses}
        for function, _, target in self._edges(references.mentions, found):
            found[target].add(function)
        for function, site, target in self._edges(references.calls, found):
            if function not in found[target] and self._is_real(site, target):
                found[target].add(function)
        pointers = references.pointers.to(found)
        for word, target in zip(pointers.sites.tolist(), pointers.targets.tolist(), strict=True):
            found[target].add(word)
        return {
            address: frozenset(u for u in users - self._walk.functions if u > 0 and u != address)
            for address, users in found.items()
        }

    def _edges(self, edges: Edges, targets: Collection[int]) -> Iterator[tuple[int, int, int]]:
        """The function, the site and the target of each."""
        chosen = edges.to(targets)
        columns = self._references.functions(chosen.sites), chosen.sites, chosen.targets
        return zip(*(column.tolist() for column in columns), strict=True)

    def _is_real(self, call: int, target: int) -> bool:
        """In a large library, a few bytes that only look like a call lead to a function. Those
        that lead far would join two source files, so they are worth decoding."""
        return abs(target - call) < _NEAR_BYTES or self._isa.is_branch(self._file, call)

    def callers(self, function: int) -> Collection[int]:
        return self._references.callers([function])

    def is_folded(self, function: int) -> bool:
        # A constructor has two symbols, which demangle alike.
        return len(set(map(names.demangle, self._file.symbols.strong_names(function)))) > 1

    def is_thread_local(self, word: int) -> bool:
        return any(word in section for section in self._thread_data)

    @cached_property
    def _thread_data(self) -> list[range]:
        return self._file.sections_named(".tdata")

    def _table_users(self, word: int) -> set[int]:
        references = self._references
        extent = self._file.symbols.extent(word) or range(self._table_start(word), word + 1)
        functions = references.functions(references.mentions.into(extent))
        return {*functions.tolist(), *references.pointers.into(extent).tolist()}

    def _table_start(self, word: int) -> int:
        """Where there is no symbol to tell, the nearest address that anything refers to."""
        references, file = self._references, self._file
        start = max(edges.last_target(word) for edges in (references.mentions, references.pointers))
        start = max([start, *(section.start for section in file.loaded if word in section)])
        if earlier := file.symbols.extent(start):  # Another table, and it ends before this word.
            return earlier.stop
        if file.pointer(start) == start:  # `__dso_handle`, which a stripped file does not name.
            return start + 8
        # Unoptimised code refers to a vtable's header, and other code to its first function.
        header = start - _VTABLE_HEADER
        is_vtable = file.pointer(header) == 0 and not file.is_code(file.pointer(header + 8))
        return header if is_vtable and file.is_read_only(start) else start

    def launching(self, launchers: Collection[int]) -> Mapping[int, frozenset[int]]:
        users, stubs = self.users(launchers), {}
        for launcher in launchers:
            # nvcc writes launcher -> wrapper stub -> device stub, and either may be inlined.
            # The last one takes the launcher's address, to give it to the runtime.
            below = self._references.functions_named_by(launcher) - {launcher}
            between = {
                s for s in below if not users[launcher].isdisjoint(self._references.callees(s))
            }
            last = below.union(*map(self._references.callees, between)) & users[launcher]
            stubs[launcher] = between | last
        # Where the launcher is inlined, code calls a stub instead.
        stub_users = self.users(set().union(*stubs.values()))
        launching = {}
        for launcher, own in stubs.items():
            found = users[launcher].union(*(stub_users[s] for s in own)) - own - {launcher}
            if found := found - {f for f in found if self._inquiries.only_asks(f, launcher)}:
                launching[launcher] = found
        return launching

    def is_entry(self, function: int) -> bool:
        return function in self._entries

    def is_data(self, function: int) -> bool:
        return not self._file.is_code(function)

    @cached_property
    def _entries(self) -> set[int]:
        return {self._file.entry, *self._file.initializers()}

    @cached_property
    def handle_code(self) -> HandleCode:
        return handle_code(self._references, self._runtime, self._walk)

    def origins(self, function: int) -> Sequence[int]:
        return self._layout.origins(function)

    @property
    def is_shuffled(self) -> bool:
        return self._layout.is_shuffled
