"""Every read of a variable's slot or of a `__constant__` variable, in all of a cubin's code."""

from typing import NamedTuple

import numpy as np

from linkcheck.formats.cubin import Cubin
from linkcheck.formats.tables import Table
from linkcheck.isa import sass


class Reads(NamedTuple):
    position: Table  # Of the instruction, in the cubin.
    function: Table  # Its section.
    bank: Table
    offset: Table
    is_indexed: Table
    size: Table
    constant: Table  # Which of `Cubin.constants` its first byte is in, or -1.

    def where(self, is_wanted: Table) -> "Reads":
        return Reads(*(column[is_wanted] for column in self))


def scan(cubin: Cubin) -> Reads | None:
    functions = np.flatnonzero(cubin.is_code)
    if cubin.sm < sass.OLDEST_SM or not len(functions):
        return None
    if not (cubin.slot_section or cubin.constants):
        return None
    functions = functions[np.argsort(cubin.elf.sections["offset"][functions])]
    starts = cubin.elf.sections["offset"][functions]
    ends = starts + cubin.elf.sections["size"][functions]
    first = int(starts[0])
    code = memoryview(cubin.elf.read(first, int(ends.max()) - first))

    loads = sass.constant_loads(code, cubin.sm, with_window=bool(cubin.constants))
    index, bank, offset, is_indexed, size = loads
    position = first + index * sass.SIZE
    owner = np.searchsorted(starts, position, "right") - 1
    is_direct = (bank == sass.VARIABLE_BANK) & ~is_indexed
    constant = np.where(is_direct, np.searchsorted(cubin.constant_offsets, offset, "right") - 1, -1)
    is_inside = position < ends[owner]
    columns = (position, functions[owner], bank, offset, is_indexed, size, constant)
    return Reads(*columns).where(is_inside)
