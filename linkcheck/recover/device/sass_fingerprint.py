"""Hashes of a function's code that ignore what depends on the rest of its module.

The same source gives other instructions where it indexes a `__constant__` array that lies
elsewhere. Its subroutines come in the order in which the module first needed them, and its dynamic
shared memory is aligned as strictly as any kernel of the module asks.
"""

import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import pairwise

from linkcheck.formats.cubin import RESERVED_SHARED_BYTES, Cubin
from linkcheck.isa import sass
from linkcheck.isa.sass import Constant, Immediate, Instruction
from linkcheck.model.device import Fingerprint

_WITHOUT_SCHEDULING = ~sass.SCHEDULING.mask
_MODULE_BANKS = (sass.VARIABLE_BANK, sass.SLOT_BANK)
# The compiler picks among these by which unit is free, so only their immediates count.
_INTERCHANGEABLE = frozenset(
    [sass.MOV, sass.IADD3, sass.IADD, sass.VIADD, sass.IMAD, sass.LEA, sass.SHF, sass.R2UR]
)
_NOT_WORK = frozenset([sass.NOP, sass.BRA, sass.S2R, sass.S2UR])
_LOADS_AND_STORES = frozenset([sass.LD, sass.LDG, sass.ST, sass.STG])


def fingerprint(cubin: Cubin, functions: Iterable[int]) -> Fingerprint:
    parts = [_fingerprint(cubin, function) for function in functions]
    *digests, numbers, offsets = zip(*parts, strict=True)
    code, layout, work, shape, wiring = map(sum, digests)
    return Fingerprint(
        code, layout, work, shape, wiring, frozenset().union(*numbers), frozenset().union(*offsets)
    )


def _fingerprint(cubin: Cubin, function: int) -> Fingerprint:
    code = sass.decode(cubin.elf.data(function), cubin.sm)
    literals = bytes(cubin.literals(function))
    operands = [operand for i in code if (operand := _module_operand(i))]
    addressing = _addressing(code)
    kept = [instruction for at, instruction in enumerate(code) if at not in addressing]
    is_indexing = any(_reads_by_index(instruction, cubin.sm) for instruction in code)
    starts = cubin.constant_offsets if is_indexing else []

    calls = {at: i.branch_target(at) for at, i in enumerate(code) if i.opcode == sass.CALL_REL}
    entries = sorted(set(calls.values()))
    offsets = {number for at in addressing for number in _numbers(code[at], literals)}
    offsets |= {0, *starts, *((at + 1) * sass.SIZE for at in calls)}  # And return addresses.
    shared = int(cubin.shared_bytes[function])
    offsets |= {shared, shared + RESERVED_SHARED_BYTES} if shared else set()
    work = Counter(filter(None, (_work(instruction, is_indexing) for instruction in kept)))
    words_read = {word for instruction in kept for word in _constant_words(cubin, instruction)}
    indices = [_numbers(code[at], literals) for at in sorted(addressing)]
    indexing = tuple(starts) if is_indexing else str(indices)
    subroutine_sizes = tuple(after - entry for entry, after in pairwise(entries))
    # Line information counts as layout, because it can sway the scheduler.
    return Fingerprint(
        code=hash((literals, *((i.bits & _WITHOUT_SCHEDULING).to_bytes(sass.SIZE) for i in code))),
        layout=hash((frozenset(operands), shared, cubin.has_lines, indexing, subroutine_sizes)),
        work=hash((frozenset(work.items()), frozenset(words_read - {0}))),
        shape=hash(tuple(instruction.field(sass.OPCODE_AND_FORM) for instruction in code)),
        wiring=hash(tuple(map(_wiring, kept))),
        numbers=frozenset(number for i in kept for number in _numbers(i, literals)),
        offsets=frozenset(offsets),
    )


def _reads_by_index(instruction: Instruction, sm: int) -> bool:
    if instruction.constant_index not in (None, sass.RZ):
        return instruction.constant.bank == sass.VARIABLE_BANK
    return _constant_operand(instruction) == (sass.PARAMETER_BANK, sass.constant_window(sm))


def _addressing(code: list[Instruction]) -> set[int]:
    """The instructions that only form an index into the module's constant banks."""
    found, wanted = set(), set[sass.Operand]()
    for at in reversed(range(len(code))):
        instruction = code[at]
        is_wanted = instruction.destination in wanted
        if not instruction.is_guarded:
            wanted.discard(instruction.destination)
        if (index := instruction.constant_index) is not None:
            if index != sass.RZ and instruction.constant.bank in _MODULE_BANKS:
                found.add(at)
                wanted.add(index)
        elif is_wanted and instruction.opcode < sass.FIRST_NOT_ARITHMETIC:
            found.add(at)
            wanted.update(set(instruction.summands) - {sass.RZ})
    return found


def _constant_operand(instruction: Instruction) -> Constant | None:
    is_read = instruction.has_constant_operand or instruction.constant_index is not None
    return instruction.constant if is_read else None


def _module_operand(instruction: Instruction) -> Constant | None:
    operand = _constant_operand(instruction)
    return operand if operand and operand.bank in _MODULE_BANKS else None


def _constant_words(cubin: Cubin, instruction: Instruction) -> list[int]:
    """The words that it reads directly, each as an offset within its `__constant__` variable."""
    operand = _module_operand(instruction)
    starts = cubin.constant_offsets
    if not (operand and operand.bank == sass.VARIABLE_BANK and starts):
        return []
    words = range(operand.offset, operand.offset + 4 * instruction.width, 4)
    return [word - starts[bisect_right(starts, word) - 1] for word in words]


def _wiring(instruction: Instruction) -> bytes:
    """Its opcode and registers, without the numbers that the module's layout can change."""
    bits = instruction.bits & _WITHOUT_SCHEDULING
    is_arithmetic = instruction.opcode < sass.FIRST_NOT_ARITHMETIC
    has_immediate = is_arithmetic and instruction.form in sass.IMMEDIATE_FORMS
    if instruction.opcode in (sass.LDS, sass.STS):
        bits &= ~sass.DISPLACEMENT.mask
    elif has_immediate or _module_operand(instruction):
        bits &= ~sass.IMMEDIATE.mask
    return bits.to_bytes(sass.SIZE)


def _numbers(instruction: Instruction, literals: bytes) -> list[int]:
    """Its immediates and literals, with a shift as the factor that it stands for."""
    constant = _constant_operand(instruction)
    if constant and constant.bank == sass.LITERAL_BANK:
        words = literals[constant.offset :][: 4 * instruction.width]
        return list(struct.unpack_from(f"<{len(words) // 4}i", words))
    if instruction.opcode >= sass.FIRST_NOT_ARITHMETIC or instruction.constant_index is not None:
        return []
    numbers = [operand.value for operand in instruction.operands if isinstance(operand, Immediate)]
    if instruction.base_opcode == sass.SHF:
        return [1 << (number & 63) for number in numbers]
    if instruction.base_opcode == sass.LEA:
        return [*numbers, 1 << instruction.field(sass.LEA_SHIFT)]
    is_addition = instruction.base_opcode == sass.IMAD and instruction.operands[1] == Immediate(1)
    return [] if is_addition else numbers


def _work(instruction: Instruction, is_indexing: bool) -> Hashable:
    """What it does, whatever its registers, or None if the compiler had other ways to do it."""
    opcode = instruction.base_opcode
    if opcode in (sass.IMAD, sass.IMAD_WIDE):
        a, b, _ = instruction.operands
        is_product = sass.RZ not in (a, b) and not isinstance(b, Immediate)
        return (opcode,) if is_product and not is_indexing else None
    if opcode in _NOT_WORK or instruction.constant_index is not None:
        return None
    if opcode in _LOADS_AND_STORES:
        return opcode, instruction.width, instruction.field(sass.DISPLACEMENT)
    is_move = opcode == sass.HFMA2 and instruction.operands[0] == sass.RZ
    return None if is_move or opcode in _INTERCHANGEABLE else (opcode,)
