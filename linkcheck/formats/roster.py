"""Facts about a cubin's kernels, as columns beside one list of their names.

A module's cubins mostly have the same thousands of kernels, and so share that list.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress, count
from typing import Any, TypeVar

Fact = TypeVar("Fact")


class Roster:
    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names, self.rows = names, dict(zip(names, count()))
        self.members = frozenset(self.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_a_worker, (self.names,)


def _from_a_worker(names: Sequence[str]) -> Roster:
    """Names are long, and are compared at once only where they are the same object."""
    return Roster(list(map(sys.intern, names)))


class ByKernel(Mapping[str, Fact]):
    """As in a Counter, a kernel that has nothing is no key, and yet looks up as `nothing`."""

    def __init__(self, roster: Roster, column: Sequence[Fact], nothing: Fact) -> None:
        self._roster, self._column, self._nothing = roster, column, nothing

    def __getitem__(self, kernel: str) -> Fact:
        row = self._roster.rows.get(kernel)
        return self._nothing if row is None else self._column[row]

    def get(self, kernel: str, default: Any = None) -> Any:
        row = self._roster.rows.get(kernel)
        return default if row is None else self._column[row] or default

    def __contains__(self, kernel: Any) -> bool:
        return bool(self[kernel])

    def __iter__(self) -> Iterator[str]:
        return compress(self._roster.names, self._column)

    def __len__(self) -> int:
        return len(self._column) - self._column.count(self._nothing)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, ByKernel) and other._roster.names == self._roster.names:
            return other._column == self._column
        return super().__eq__(other)

    def where(self, is_wanted: Callable[[Fact], bool]) -> Iterator[str]:
        return compress(self._roster.names, map(is_wanted, self._column))
