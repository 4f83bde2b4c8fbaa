"""Sets of numbers as NumPy arrays.

`np.unique` and `np.isin` import masked arrays, which takes as long as a small library does.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from linkcheck.model.values import MASK

Table = np.ndarray[Any, np.dtype[Any]]
_SIGN_BIT = -1 << 63


def table(addresses: Iterable[int]) -> Table:
    """A corrupt address may come unsigned from the interpreter, or negative from another table."""
    return np.array([int(a) & MASK for a in addresses], np.uint64).view(np.int64)


def distinct(numbers: Table) -> Table:
    """In order."""
    numbers = np.sort(numbers)
    return np.concatenate([numbers[:1], numbers[1:][numbers[1:] != numbers[:-1]]])


def sorting_order(numbers: Table) -> Table:
    """A stable `argsort`. NumPy sorts 16-bit keys by radix, so four of them are faster than one."""
    digits = (numbers.astype("<i8") ^ _SIGN_BIT).view("<u2").reshape(-1, 4)
    return np.lexsort(digits.T)


def locate(keys: Table, wanted: Table) -> tuple[Table, Table]:
    """Where each of `wanted` is among the sorted `keys`, and whether it is."""
    index = np.minimum(np.searchsorted(keys, wanted), max(len(keys) - 1, 0))
    return index, keys[index] == wanted if len(keys) else np.zeros(len(wanted), bool)


def spans(starts: Table, counts: Table) -> Table:
    """For each start, that many consecutive numbers."""
    shifts = (starts - counts.cumsum() + counts).repeat(counts)
    return np.asarray(shifts + np.arange(len(shifts)))


def among(numbers: Table, keys: Table) -> Table:
    return locate(np.sort(keys), numbers)[1]


def within(numbers: Table, ranges: Iterable[range]) -> Table:
    inside = np.zeros(len(numbers), bool)
    for part in ranges:
        inside |= (numbers >= part.start) & (numbers < min(part.stop, 1 << 62))
    return inside
