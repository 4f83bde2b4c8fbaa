"""A cubin's reference graph: which functions and variables each function or variable names."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from linkcheck.formats.cubin import Cubin, Target
from linkcheck.formats.tables import Table, distinct, spans
from linkcheck.isa import sass
from linkcheck.model.device import Access
from linkcheck.model.graph import reachable
from linkcheck.recover.device.constant_scan import Reads

# Stands in for a `__constant__` variable that is read by index or address, and so is not named.
SOME_CONSTANT = ""
POINTER_BYTES, _WORD = 8, 4


def word_of(constant: str) -> str:
    """Stands in for a small `__constant__` variable where code loads the whole word that it shares
    with others, and may want any of them."""
    return f"the word of {constant}"


class Accesses(dict[str, Access]):
    """The strongest access that was seen to each variable."""

    def __init__(self, known: Mapping[str, Access] | None = None) -> None:
        super().__init__(known or {})
        self.read_first: set[str] = set()  # Before any store to them.

    def record(self, variables: Iterable[str], access: Access) -> None:
        for name in variables:
            if access is Access.READ and self.get(name) is not Access.WRITE:
                self.read_first.add(name)
            self[name] = max(access, self.get(name, Access.NONE))

    def record_one_of(self, alternatives: Sequence["Accesses"]) -> None:
        """For a call through a pointer, whose store is sure only if each possible callee has it."""
        for name in set[str]().union(*alternatives):
            every = [accesses.get(name, Access.NONE) for accesses in alternatives]
            self.record([name], max(min(every), min(max(every), Access.UNTRACED)))

    def record_held(self, holder: str, pointees: Iterable[str], *, is_followed: bool) -> None:
        """For the variables to which another's initial value points."""
        if not (is_followed and self.get(holder) is Access.READ):
            self.record(pointees, Access.UNTRACED)


class Uses:
    """Stored by what is used, since a few variables have thousands of users."""

    def __init__(self, cubin: Cubin, reads: Reads | None) -> None:
        self._users: dict[Target, list[Target]] = defaultdict(list)
        for target, users in _direct_users(cubin, reads):
            self._users[target] += users
        self.callers = {
            user for to, by in self._users.items() if isinstance(to, int) for user in by
        }

    def leading_to(self, target: Target) -> set[Target]:
        """Everything that refers to it, directly or through others."""
        return reachable(self._users, target) - {target}

    def reached_from(self, start: Target, stops: Container[Target] = ()) -> set[Target]:
        return reachable(self._used, start, stops)

    def naming(self, target: Target) -> Sequence[Target]:
        return self._users.get(target, ())

    def with_callees(self, function: int) -> list[int]:
        return [target for target in self.reached_from(function) if isinstance(target, int)]

    @cached_property
    def _used(self) -> Mapping[Target, list[Target]]:
        found = defaultdict(list)
        for target, users in self._users.items():
            for user in users:
                found[user].append(target)
        return found


def _direct_users(cubin: Cubin, reads: Reads | None) -> Iterator[tuple[Target, Sequence[Target]]]:
    for holder, targets in cubin.pointers.items():
        yield from ((target, [holder]) for target in targets)
    for section, named in cubin.relocations.items():
        if cubin.is_code[section]:
            yield from ((target, [section]) for target in set(named.values()))
    if not reads:
        return

    is_slot = reads.bank == sass.SLOT_BANK
    # An indexed load reads a table of functions.
    offsets, _, readers = _each_word(reads, is_slot & ~reads.is_indexed)
    for slot, functions in _grouped(offsets & ~7, readers):
        if slot in cubin.slots:
            yield cubin.slots[slot], functions

    if cubin.constants and not cubin.is_relocatable:  # There, relocations name the constants.
        is_named = reads.constant >= 0
        if unnamed := distinct(reads.function[~is_slot & ~is_named]).tolist():
            yield SOME_CONSTANT, unnamed
        yield from _constant_users(cubin, reads, is_named)


def _constant_users(cubin: Cubin, reads: Reads, chosen: Table) -> Iterator[tuple[str, list[int]]]:
    names = [placed.variable.name for placed in cubin.constants]
    offsets, sizes, readers = _each_word(reads, chosen)
    first, last = (
        np.searchsorted(cubin.constant_offsets, at, "right") - 1
        for at in (offsets, offsets + sizes - 1)
    )
    is_alone = first == last
    for index, functions in _grouped(first[is_alone], readers[is_alone]):
        yield names[index], functions
    counts = (last - first + 1)[~is_alone]
    sharers = spans(first[~is_alone], counts)
    for index, functions in _grouped(sharers, readers[~is_alone].repeat(counts)):
        yield word_of(names[index]), functions


def _each_word(reads: Reads, chosen: Table) -> tuple[Table, Table, Table]:
    """For every word that these reads cover: the offset, how many bytes, and the function."""
    sizes = reads.size[chosen]
    counts = -(-sizes // _WORD)
    offsets = reads.offset[chosen].repeat(counts) + _WORD * spans(np.zeros_like(counts), counts)
    return offsets, np.minimum(sizes, _WORD).repeat(counts), reads.function[chosen].repeat(counts)


def _grouped(keys: Table, functions: Table) -> Iterable[tuple[int, list[int]]]:
    """Each key with its distinct functions."""
    found = defaultdict(list)
    for pair in distinct(keys << 32 | functions).tolist():
        found[pair >> 32].append(pair & 0xFFFFFFFF)
    return found.items()
