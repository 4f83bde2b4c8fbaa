"""The host functions that lead to a variable's accessors, once the linkers have done their work."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from linkcheck.analysis.accessors import Accessor
from linkcheck.analysis.placement import place
from linkcheck.model import names
from linkcheck.model.binary import Binary, Module
from linkcheck.model.host import Binding, CallGraph, Function


class Node(NamedTuple):
    """A host function, or a word of a table that points at one."""

    binary: Binary
    address: int


class Callers:
    """The part of the call graph that lies above the accessors. Taking an address is a call.

    A set of accessors is a number, with a bit for each of `accessors`.
    """

    def __init__(self, *, is_interposed: bool = False) -> None:
        """`is_interposed` says that a library's calls may come in at any function of another."""
        self._is_interposed = is_interposed
        self.accessors: list[Accessor] = []
        self.direct: dict[Node, int] = defaultdict(int)  # The accessors at this very address.
        self.callers: dict[Node, set[Node]] = {}
        self.binaries: dict[Module, Binary] = {}  # Of each source file that has a copy.
        # The source file that each node came from. Data and merged launchers have none.
        self.files: dict[Node, Module | None] = {}
        self._calls: dict[Binary, CallGraph] = {}
        self._launchers: set[Node] = set()
        self._outside: set[Node] = set()  # In source files that have no copy.
        self._exported_twice: set[Node] = set()

    def add(
        self, binary: Binary, calls: CallGraph, files: Sequence[Module], found: Iterable[Accessor]
    ) -> None:
        """Climbs from the accessors for as long as the callers are in one of `files`."""
        self._calls[binary] = calls
        self.binaries |= dict.fromkeys(files, binary)
        modules = {file.registration.wrapper: file for file in files}
        kernels, level = {}, set[int]()
        for accessor in found:
            if accessor.address is not None:
                self.direct[Node(binary, accessor.address)] |= 1 << len(self.accessors)
                self.accessors.append(accessor)
                if accessor.kernel:
                    kernels[accessor.address] = accessor.kernel
                else:
                    level.add(accessor.address)
        above = {**dict.fromkeys(kernels, frozenset[int]()), **calls.launching(kernels)}
        known: dict[int, Module | None] = {}
        for address, kernel in kernels.items():
            known |= self._place_launcher(Node(binary, address), kernel, files, above[address])
        above |= calls.users(level - kernels.keys())

        @cache
        def origins(address: int) -> Sequence[int]:
            if address in known:
                return [file.registration.wrapper or 0] if (file := known[address]) else ()
            return () if calls.is_data(address) else calls.origins(address)

        users: dict[int, frozenset[int]] = {}
        while above:
            users |= above
            new = set[int]().union(*above.values()).difference(users)
            outside = {a for a in new if origins(a) and modules.keys().isdisjoint(origins(a))}
            ends = set() if self._is_interposed else outside
            users |= dict.fromkeys(ends, frozenset())
            self._outside.update(Node(binary, address) for address in outside)
            above = dict(calls.users(new - ends))
        placed = place(calls, users, {address: origins(address) for address in users})
        for address, same in users.items():
            node = Node(binary, address)
            self.callers[node] = {Node(binary, user) for user in same}
            self.files[node] = known.get(address, modules.get(placed.get(address, 0)))

    def _place_launcher(
        self, launcher: Node, kernel: str, files: Sequence[Module], callers: Iterable[int]
    ) -> dict[int, Module | None]:
        self._launchers.add(launcher)
        owners = [file for file in files if launcher.address in file.launcher_addresses]
        known = {launcher.address: owners[0] if len(owners) == 1 else None}
        # If other modules have their own kernel of this name, it is `static`. Then whatever
        # launches it is of the same source file, wherever the linker put it.
        name, calls = self.function(launcher).name, self._calls[launcher.binary]
        namesakes = launcher.binary.kernels.get(names.stable_name(kernel), ())
        if len(owners) == 1 and (len(namesakes) > 1 or (name and names.has_internal_linkage(name))):
            known |= {caller: owners[0] for caller in callers if not calls.is_data(caller)}
        return known

    def interpose(self, replaced: Node, by: Node) -> None:
        """The dynamic linker sends the callers of one library's symbol to another's."""
        if replaced in self.callers:
            callers, self.callers[replaced] = self.callers[replaced], set()
            self.callers.setdefault(by, set()).update(callers)
            self.files.setdefault(by, None)
            self._exported_twice.update([replaced, by])
            self.direct.pop(replaced, None)

    def hide(self, export: Node) -> None:
        """A program that calls this export gets an earlier library's."""
        self._exported_twice.add(export)

    def call_everything(self) -> None:
        """Takes every function for one that is called. An unlaunched kernel stays so."""
        roots = [node for node in self.callers if node not in self._launchers]
        self.surely_called = self.possibly_called = _below(roots, self.callees.__getitem__)

    def function(self, node: Node) -> Function:
        return self._calls[node.binary].function(node.address)

    def members(self, accessors: int) -> list[Accessor]:
        lowest_first = f"{accessors:b}"[::-1]
        return [self.accessors[bit.start()] for bit in re.finditer("1", lowest_first)]

    @cached_property
    def callees(self) -> Mapping[Node, Sequence[Node]]:
        found: dict[Node, list[Node]] = {node: [] for node in self.callers}
        for node, callers in self.callers.items():
            for caller in callers:
                found[caller].append(node)
        return found

    @cached_property
    def reach(self) -> Mapping[Node, int]:
        """The accessors that each node leads to."""
        return self._spread(lambda _: True)

    @cached_property
    def inline_reach(self) -> Mapping[Node, int]:
        """The same, without passing through a function that one source file defines."""
        return self._spread(lambda node: self.function(node).binding is not Binding.STRONG)

    @cached_property
    def sure_reach(self) -> Mapping[Node, int]:
        """And without a word that is in another table than it seems."""
        return self._spread(lambda node: node not in self.stray_words)

    @cached_property
    def called_reach(self) -> Mapping[Node, int]:
        """And by calls alone, with no function on the way whose address is only taken."""

        @cache
        def by_name(node: Node) -> Collection[Node]:
            if node in self._launchers:
                return self.callers[node]
            calls = self._calls[node.binary].callers(node.address)
            return [c for c in self.callers[node] if c.address in calls or c.binary != node.binary]

        return self._spread(lambda _: True, by_name)

    @cached_property
    def unattributed(self) -> list[Node]:
        """What may be part of any source file's code."""
        roots = ((node, self._calls[node.binary]) for node in self._roots)
        return [
            node
            for node, calls in roots
            if calls.is_folded(node.address)
            or calls.is_thread_local(node.address)
            or not calls.origins(node.address)
        ]

    def _spread(
        self,
        passes: Callable[[Node], bool],
        callers: Callable[[Node], Iterable[Node]] | None = None,
    ) -> Mapping[Node, int]:
        found = defaultdict(int, self.direct)
        pending = set(self.direct)
        while pending:
            grown = set()
            for node in filter(passes, pending):
                for caller in callers(node) if callers else self.callers[node]:
                    if found[node] & ~found[caller]:
                        found[caller] |= found[node]
                        grown.add(caller)
            pending = grown
        return found

    @cached_property
    def surely_called(self) -> Collection[Node]:
        return _below(self._roots, lambda n: (c for c in self.callees[n] if self._is_sure(n, c)))

    @cached_property
    def possibly_called(self) -> Collection[Node]:
        """With those that another library could call. The rest lost their callers in the link."""
        exported = (node for node in self.callers if self._is_open(node, Binding.WEAK))
        return _below([*self._roots, *exported], self.callees.__getitem__)

    @cached_property
    def _roots(self) -> list[Node]:
        return [
            node
            for node in self.callers
            if node in self._outside
            or self._calls[node.binary].is_entry(node.address)
            or self._calls[node.binary].is_thread_local(node.address)
            or self._is_open(node, Binding.STRONG)
        ]

    def _is_open(self, node: Node, binding: Binding) -> bool:
        """Whether it has this binding, and so may have callers that are not in sight."""
        return node not in self._exported_twice and self.function(node).binding is binding

    def _is_unnamed_table(self, node: Node) -> bool:
        return self._calls[node.binary].is_data(node.address) and not self.function(node).name

    @cached_property
    def guessed_tables(self) -> list[Node]:
        """The words of unnamed tables that hold a launcher. If that is merged, nothing shows that
        the word is in the table of the code that seems to use it."""
        holders = (holder for launcher in self._launchers for holder in self.callers[launcher])
        return list(filter(self._is_unnamed_table, holders))

    @cached_property
    def stray_words(self) -> set[Node]:
        """The words of an unnamed table from where it seems to go on into a later source file. They
        belong to that file's copy of the table, which nothing uses."""
        found, first_files = set(), dict[frozenset[Node], int]()
        for word in sorted(filter(self._is_unnamed_table, self.callers), key=lambda w: w.address):
            for file in filter(None, map(self.files.__getitem__, self.callees[word])):
                if first_files.setdefault(frozenset(self.callers[word]), file.number) < file.number:
                    found.add(word)
        return found

    def calling_files(self, node: Node) -> set[Module]:
        """Those whose code uses it, or a table that holds it."""
        users = set(self.callers[node])
        for _ in range(2):  # An object may point at a vtable, which points at the function.
            users.update(*(self.callers[user] for user in users if self.files[user] is None))
        return {file for user in users if (file := self.files[user])}

    def _is_sure(self, caller: Node, callee: Node) -> bool:
        """Not for an unnamed table that points into another file. Its bounds were guessed."""
        if not (self.files[caller] and self._is_unnamed_table(callee)):
            return True
        homes = {self.files[entry] for entry in self.callees[callee]}
        return homes <= {None, self.files[caller]} and callee not in self.stray_words


def _below(roots: Iterable[Node], callees: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found = set(roots)
    pending = list(found)
    while pending:
        fresh = set(callees(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found
