"""A digest of a function, cheap enough to take while the image is at hand.

Equal digests mean equal code. Where two differ, `sass_fingerprint` looks closer.
"""

import mmap
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from xxhash import xxh3_64_intdigest

from linkcheck.formats.cubin import Cubin
from linkcheck.formats.elf_tables import SHT_PROGBITS
from linkcheck.formats.tables import Table
from linkcheck.isa import sass
from linkcheck.recover.device.constant_scan import Reads
from linkcheck.recover.device.uses import Uses

_HASHES = 1 << 18
_MOV_IMMEDIATE = sass.B_IMMEDIATE << sass.FORM.start | sass.MOV
_MAX_DISTANCE = 48  # Instructions between loading an index and using it.
# Before sm_70 an instruction is 8 bytes. Moves and additions with a constant operand share a form.
_MAXWELL_AND_PASCAL = range(50, sass.OLDEST_SM)
_OLD_OFFSET, _OLD_BANK, _OLD_FORM = sass.Field(20, 14), sass.Field(34, 5), sass.Field(56, 7)
_OLD_CONSTANT_FORM = 0x4C
_OLD_SLOT_READ = _OLD_CONSTANT_FORM << _OLD_FORM.start | sass.SLOT_BANK << _OLD_BANK.start


class Repeated:
    """The kernels that several modules register, which alone need a digest.

    Until the registrations are read, any may be. Processes that were forked by then learn of them
    through shared memory, as hashes: a kernel that is taken for another only costs its digest.
    """

    def __init__(self) -> None:
        self._flags = mmap.mmap(-1, _HASHES + 1)  # One for each hash, and the last for "learnt".

    def learn(self, kernels: Iterable[str]) -> None:
        for kernel in kernels:
            self._flags[hash(kernel) % _HASHES] = 1
        self._flags[_HASHES] = 1

    def among(self, cubin: Cubin) -> dict[str, int]:
        """Each with its section."""
        if not self._flags[_HASHES]:
            return cubin.kernels
        names, flags = cubin.roster.names, np.frombuffer(self._flags, bool)
        rows = flags[np.fromiter(map(hash, names), np.int64) % _HASHES].nonzero()[0]
        sections = cubin.kernel_sections[rows].tolist()
        return dict(zip(map(names.__getitem__, rows.tolist()), sections, strict=True))


def digests(
    cubin: Cubin, reads: Reads | None, uses: Uses, functions: Mapping[str, int]
) -> dict[str, int]:
    """A digest of each function with its callees. Overwrites parts of their code in the buffer."""
    called = {at: uses.with_callees(at) for at in functions.values() if at in uses.callers}
    is_wanted = np.zeros(len(cubin.elf.sections), bool)
    is_wanted[list(set(functions.values()).union(*called.values()))] = True
    if reads:
        _erase_layout(cubin, reads.where(is_wanted[reads.function]))
    elif cubin.sm in _MAXWELL_AND_PASCAL:
        _erase_old_slots(cubin, is_wanted)
    own = _own_digests(cubin, is_wanted)
    whole = own | {at: sum(own[f] for f in callees) for at, callees in called.items()}
    return {name: whole.get(at, 0) for name, at in functions.items()}


def _erase_layout(cubin: Cubin, reads: Reads) -> None:
    """Overwrites, in the image, the numbers that say only where the module put its variables."""
    if not len(reads.position):
        return
    first = int(reads.position[0])
    count = (int(reads.position[-1]) - first) // sass.SIZE + 1
    lead = min(first // sass.SIZE, _MAX_DISTANCE)
    words = np.frombuffer(cubin.data, "<i8", 2 * (lead + count), first - lead * sass.SIZE)[::2]
    index = (reads.position - first) // sass.SIZE + lead

    is_slot = reads.bank == sass.SLOT_BANK
    _erase_slot_indices(words, index[is_slot & reads.is_indexed])
    words[index[is_slot]] &= ~sass.OFFSET.mask

    is_named = reads.constant >= 0
    starts = np.array(cubin.constant_offsets, np.int64)
    is_ldcu = words[index[is_named]] & sass.OPCODE.mask == sass.LDCU
    shift = np.where(is_ldcu, sass.LDCU_OFFSET.start, sass.OFFSET.start)
    words[index[is_named]] -= starts[reads.constant[is_named]] << shift


def _erase_old_slots(cubin: Cubin, is_wanted: Table) -> None:
    for offset, size in cubin.elf.sections[["offset", "size"]][is_wanted].tolist():
        words = np.frombuffer(cubin.elf.read(offset, size), "<i8", size // 8)
        words[words & (_OLD_FORM.mask | _OLD_BANK.mask) == _OLD_SLOT_READ] &= ~_OLD_OFFSET.mask


def _erase_slot_indices(words: Table, loads: Table) -> None:
    """A call to printf moves the number of its slot into a register first."""
    before = np.maximum(loads[:, None] - np.arange(1, _MAX_DISTANCE + 1), 0)
    wanted = (words[loads, None] & sass.RA.mask) >> sass.RA.start << sass.RD.start | _MOV_IMMEDIATE
    is_move = words[before] & (sass.RD.mask | sass.OPCODE_AND_FORM.mask) == wanted
    nearest = before[np.arange(len(loads)), is_move.argmax(axis=1)]
    words[nearest[is_move.any(axis=1)]] &= (1 << sass.IMMEDIATE.start) - 1


def _own_digests(cubin: Cubin, is_wanted: Table) -> dict[int, int]:
    """By section, of the function's code and its literals."""
    sections = cubin.elf.sections
    owners = np.where(cubin.is_code, np.arange(len(sections)), sections["info"])
    chosen = (sections["type"] == SHT_PROGBITS) & (owners != 0) & (owners < len(sections))
    if not cubin.is_relocatable:  # A kernel's only bank is its parameters', which holds zeros.
        parts = np.bincount(owners[chosen], minlength=len(sections))
        chosen &= cubin.is_code | (parts[owners * chosen] > 2)
    chosen &= is_wanted[owners * chosen]
    offsets, sizes = sections["offset"][chosen], sections["size"][chosen]
    found: dict[int, int] = defaultdict(int)
    for owner, start, end in zip(
        owners[chosen].tolist(), offsets.tolist(), (offsets + sizes).tolist(), strict=True
    ):
        found[owner] ^= xxh3_64_intdigest(cubin.data[start:end])
    return found
