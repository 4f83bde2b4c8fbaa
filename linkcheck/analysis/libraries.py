"""Which of the linked files that were given together may meet in one process."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations
from typing import NamedTuple

from linkcheck.model.binary import Binary, BinaryKind, Role
from linkcheck.model.coverage import Gap
from linkcheck.model.file_names import base_name
from linkcheck.model.host import Binding, Export, HostCode
from linkcheck.model.rule import Context


@dataclass(frozen=True, eq=False)
class Library:
    """A shared library or an executable."""

    binary: Binary
    host: HostCode

    @cached_property
    def name(self) -> str:
        return base_name(self.binary.path)

    @cached_property
    def launchers(self) -> frozenset[int]:
        registrations = (module.registration for module in self.binary.modules)
        return frozenset(stub.address for r in registrations for stub in r.launchers.values())

    @cached_property
    def interface(self) -> frozenset[str]:
        exports = self.host.symbols.exports.items()
        return frozenset(n for n, e in exports if e.is_function and e.binding is Binding.STRONG)

    @cached_property
    def is_python_module(self) -> bool:
        return any(name.startswith(("PyInit_", "PyModExport_")) for name in self.interface)


class Pair(NamedTuple):
    first: Library
    second: Library
    is_dependency: bool  # The first needs the second, and so comes before it in symbol lookup.
    common_user: Library | None = None  # It needs both, so their symbols are looked up together.

    @property
    def is_kept_apart(self) -> bool:
        """Python opens an extension module with RTLD_LOCAL, so that no other file sees its symbols.
        It sees those of a library that it imports from, however that is loaded."""
        if self.is_dependency or self.common_user:
            return False
        return any(
            module.is_python_module and other.interface.isdisjoint(module.host.symbols.imports)
            for module, other in permutations((self.first, self.second))
        )

    @property
    def orders(self) -> list["Pair"]:
        """Where neither needs the other, either may come first."""
        swapped = self._replace(first=self.second, second=self.first)
        return [self] if self.is_dependency else [self, swapped]

    @property
    def has_two_runtimes(self) -> bool:
        return (
            self.first.host.symbols.has_static_runtime
            or self.second.host.symbols.has_static_runtime
        )

    def common_symbols(self) -> list[str]:
        """Those that both define, where one's own use of it may bind to the other's."""
        ours, theirs = self.first.host.symbols.exports, self.second.host.symbols.exports
        return sorted(
            name
            for name in ours.keys() & theirs.keys()
            if (ours[name].is_preemptible or theirs[name].is_preemptible)
            and _can_replace(ours[name], theirs[name])
        )


def _can_replace(one: Export, other: Export) -> bool:
    # glibc joins GNU-unique symbols by their names alone.
    is_unique = one.binding is other.binding is Binding.UNIQUE
    return is_unique or one.version == other.version or None in (one.version, other.version)


def libraries(context: Context) -> list[Library]:
    linked = (Library(b, b.host) for b in context.binaries if b.is_linked and b.host)
    return sorted(linked, key=lambda library: (library.name, library.binary.path))


def pairs(every: Sequence[Library]) -> Iterator[Pair]:
    by_name = defaultdict(list)
    for library in every:
        by_name[library.binary.library_name].append(library)
    needs = {library: _needs(library, by_name) for library in every}
    users: dict[Library, set[Library]] = {library: set() for library in every}
    for library, needed in needs.items():
        for other in needed:
            users[other].add(library)
    for one, other in combinations(every, 2):
        ours, theirs = one.binary.in_use, other.binary.in_use
        if ours and theirs and ours.processes.isdisjoint(theirs.processes):
            continue
        if other in needs[one]:
            yield Pair(one, other, is_dependency=True)
        elif one in needs[other]:
            yield Pair(other, one, is_dependency=True)
        elif common := users[one] & users[other]:
            yield Pair(one, other, False, common_user=min(common, key=every.index))
        elif _may_meet(one, other):
            yield Pair(one, other, is_dependency=False)


def _needs(library: Library, by_name: Mapping[str, list[Library]]) -> set[Library]:
    """Directly, or through another of those given."""
    found, pending = set[Library](), [library]
    while pending:
        needed = {name.rpartition("/")[2] for name in pending.pop().host.symbols.needed}
        new = [o for name in needed for o in by_name.get(name, ()) if o not in found]
        found.update(new)
        pending += new
    return found - {library}


def _may_meet(one: Library, other: Library) -> bool:
    executables = [one.binary.kind, other.binary.kind].count(BinaryKind.EXECUTABLE)
    if one.binary.role is other.binary.role is Role.NAMED:
        return executables < 2
    return not executables and not _are_alternatives(one, other)


def _are_alternatives(one: Library, other: Library) -> bool:
    """Builds of one library for several toolkits or GPUs, of which a program loads one."""
    if one.binary.library_name == other.binary.library_name:
        return True
    if one.interface and other.interface:
        ours, theirs = one.interface, other.interface
    else:
        ours, theirs = frozenset(one.binary.kernels), frozenset(other.binary.kernels)
    common = frozenset(one.binary.kernels).intersection(other.binary.kernels)
    kernels = max(len(one.binary.kernels), len(other.binary.kernels))
    return 2 * len(ours & theirs) > min(len(ours), len(theirs)) and 4 * len(common) > kernels


def no_call_graph(binary: Binary, rule: str) -> Gap:
    reason = "it has no unwind table (.eh_frame_hdr) to tell its host functions apart"
    return Gap(binary.path, reason, rule)
