"""Which `__constant__` variable an indexed load reads.

The load names only a register, which holds the variable's offset plus an index. A pass over the
function keeps, for each register, the part of its value that is a sum of known numbers. Where a
value could hide an offset that the pass did not see, the load may read any constant.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterable
from itertools import product

from linkcheck.formats.cubin import Cubin
from linkcheck.isa import sass
from linkcheck.isa.sass import Constant, Immediate, Instruction, Operand
from linkcheck.model.device import Access
from linkcheck.recover.device.uses import Accesses

# None stands for a value that may hide an offset. There are several after a choice between values.
_Sums = frozenset[int | None]
_State = dict[int, _Sums]  # By register, or by sass.SPILL plus the offset of a spill.
_INDEX: _Sums = frozenset([0])  # Scaled, masked or too narrow to be an offset: only an index.
_UNKNOWN: _Sums = frozenset([None])
_MAX_CHOICES = 16
# Stands for the generic address of constant memory: far above any offset, and never a real sum.
_WINDOW = 1 << 48
# `table[i - 1]` folds to an offset just short of the table.
_NEAR_BYTES = 32
# LOP3's truth table is its function applied to these three patterns.
_A, _B, _C = 0xF0, 0xCC, 0xAA
# An OR adds to an aligned offset. By truth table, the operands that may be such an offset.
_ORS = {_A | _B: "ab", _A | _C: "ac", _B | _C: "bc", _A | _B | _C: "abc"}
_ORS |= {_A | _B & _C: "a", _B | _A & _C: "b", _C | _A & _B: "c"}
_ANDS = frozenset([_A & _B, _A & _C, _B & _C, _A & _B & _C])
_JUMPS = (sass.BRA, sass.CALL_REL)
_LOADS = frozenset([sass.LD, sass.LDG, sass.LDS, sass.LDL])


def indexed_constants(cubin: Cubin, functions: Iterable[int]) -> Accesses:
    starts = cubin.constant_offsets
    names = [placed.variable.name for placed in cubin.constants]
    end = starts[-1] + cubin.constants[-1].variable.size
    found = Accesses()
    for function in functions:
        sums = _OffsetPass(cubin, function).offsets()
        offsets = {s for s in sums if s is not None and -_NEAR_BYTES <= s < end}
        if not offsets or offsets != sums:
            found.record(names, Access.POSSIBLE)
        for offset in offsets:
            index = max(bisect_right(starts, offset) - 1, 0)
            is_short_of_next = (
                starts[index] not in offsets
                and index + 1 < len(starts)
                and starts[index + 1] - offset <= min(_NEAR_BYTES, offset - starts[index])
            )
            if is_short_of_next:
                found.record(names[index : index + 2], Access.POSSIBLE)
            else:
                found.record([names[index]], Access.READ)
    return found


def _up_to_last_load(code: memoryview, sm: int) -> list[Instruction]:
    """With the loops that lead back there. A kernel often reads its table first, and is long."""
    loads = sass.constant_loads(code, sm, with_window=True)
    if (loads.bank == sass.PARAMETER_BANK).any():  # An address may be taken anywhere after that.
        return sass.decode(code, sm)
    indexed = loads.instruction[loads.is_indexed & (loads.bank == sass.VARIABLE_BANK)]
    last = int(indexed.max(initial=0))
    for at, jump in sass.find(code, sm, _JUMPS):
        last = max(last, at) if jump.branch_target(at) <= last else last
    return sass.decode(code[: (last + 1) * sass.SIZE], sm)


class _OffsetPass:
    def __init__(self, cubin: Cubin, function: int) -> None:
        self._code = _up_to_last_load(memoryview(cubin.elf.data(function)), cubin.sm)
        self._literals = cubin.literals(function)
        self._window = Constant(sass.PARAMETER_BANK, sass.constant_window(cubin.sm))
        self._starts = frozenset(cubin.constant_offsets)
        self._at_targets: dict[int, _State] = {}  # By the instruction that branches lead to.
        self._known: _State = {}
        self._indices: set[int] = set()  # Registers that have served as an index,
        self._copies: set[int] = set()  # and those whose value was moved and not computed.
        self._found: set[int | None] = set()

    def offsets(self) -> set[int | None]:
        for _ in range(2):  # The second time with what loops carry back.
            self._known, self._indices, self._copies = {}, set(), set()
            is_reached = True
            for at, instruction in enumerate(self._code):
                if at in self._at_targets:
                    arriving = self._at_targets[at]
                    self._known = _join(self._known, arriving) if is_reached else dict(arriving)
                is_reached = self._follow(at, instruction)
        return self._found

    def _follow(self, at: int, instruction: Instruction) -> bool:
        """Returns whether the next instruction can run after this one."""
        opcode = instruction.opcode
        if opcode in (sass.EXIT, sass.RET):
            return not instruction.is_unconditional
        if opcode not in _JUMPS:
            self._execute(instruction)
            return True
        target, carried = instruction.branch_target(at), self._known
        if target <= at:  # A loop counter is no offset, but a number that was only moved may be.
            carried = {r: carried[r] & self._starts for r in self._copies & carried.keys()}
        earlier = self._at_targets.get(target)
        self._at_targets[target] = dict(carried) if earlier is None else _join(earlier, carried)
        return not (opcode == sass.BRA and instruction.is_unconditional)

    def _execute(self, instruction: Instruction) -> None:
        opcode, destination = instruction.opcode, instruction.destination
        index, result = instruction.constant_index, _INDEX
        is_local = opcode in (sass.STL, sass.LDL)
        is_spill = is_local and instruction.register(sass.RA) == sass.STACK_POINTER
        slot = sass.SPILL + instruction.signed(sass.DISPLACEMENT)
        if index == sass.RZ:
            result = self._value(instruction.constant)
        elif index is not None:
            bank, offset = instruction.constant
            if bank == sass.VARIABLE_BANK:
                self._found |= {_wrapped(base, offset) for base in self._value(index)}
                self._indices.add(index)
        elif is_spill and opcode == sass.STL:
            for word in range(instruction.width):
                self._known[slot + 4 * word] = self._value(instruction.register(sass.RB) + word)
        elif opcode in _LOADS and instruction.field(sass.DATA_SIZE) >= sass.B32:
            result = self._known.get(slot, _UNKNOWN) if is_spill else _UNKNOWN
        elif destination in self._indices and _is_increment(instruction):
            return  # The step of a loop, which stays inside the variable.
        elif opcode < sass.FIRST_NOT_ARITHMETIC or opcode == sass.SHFL:
            result = self._compute(instruction)
        if destination != sass.RZ:
            self._assign(instruction, result)

    def _compute(self, instruction: Instruction) -> _Sums:
        summands = _summands(instruction)
        if summands is None:  # Not modelled: whatever offset went in may come out.
            registers = [o for o in instruction.operands[:2] if isinstance(o, int)]
            is_index = all(self._value(register) == _INDEX for register in registers)
            return _INDEX if is_index else _UNKNOWN
        parts = [self._value(operand) for operand in summands]
        if instruction.base_opcode == sass.SEL:
            return frozenset().union(*parts)
        result = frozenset(map(_add, product(*parts)))
        if any(_WINDOW in part for part in parts) and not _is_copy(instruction):
            # The address of a constant is taken, to be read as ordinary memory.
            self._found |= {s - _WINDOW for s in result if s is not None and s > _WINDOW // 2}
            return _INDEX
        return result

    def _value(self, operand: Operand) -> _Sums:
        if isinstance(operand, Immediate):
            return frozenset([operand.value])
        if not isinstance(operand, Constant):
            return self._known.get(operand) or _INDEX
        if operand.bank == sass.LITERAL_BANK and operand.offset + 4 <= len(self._literals):
            return frozenset(struct.unpack_from("<i", self._literals, operand.offset))
        return frozenset([_WINDOW]) if operand == self._window else _INDEX

    def _assign(self, instruction: Instruction, result: _Sums) -> None:
        destination = instruction.destination
        if instruction.is_guarded and destination in self._known:
            result |= self._known[destination]
        for register in range(destination, destination + instruction.width):
            self._known.pop(register, None)
        self._known[destination] = _bounded(result)
        self._indices.discard(destination)
        if _is_copy(instruction):
            self._copies.add(destination)
        else:
            self._copies.discard(destination)


def _summands(instruction: Instruction) -> tuple[Operand, ...] | None:
    """The operands whose offset reaches the result, or None if that is not known."""
    operands, opcode = instruction.operands, instruction.base_opcode
    if opcode == sass.HFMA2 and operands[0] == sass.RZ:
        return (operands[2],)  # A way to load a number.
    if opcode == sass.LOP3:
        table = instruction.field(sass.LOP3_TABLE)
        if table in _ORS:
            return tuple(operands["abc".index(name)] for name in _ORS[table])
        return () if table in _ANDS else None
    if opcode == sass.SHF:
        return ()
    return None if opcode == sass.PRMT else instruction.summands or None


def _add(parts: tuple[int | None, ...]) -> int | None:
    """The sum. Once a part is a known offset, the unknown parts are taken to be an index."""
    total = sum(part or 0 for part in parts)
    return None if None in parts and not total else total


def _is_copy(instruction: Instruction) -> bool:
    if instruction.base_opcode in (sass.IMAD, sass.HFMA2):
        return instruction.operands[0] == sass.RZ
    return instruction.base_opcode in (sass.MOV, sass.SEL, sass.R2UR)


def _is_increment(instruction: Instruction) -> bool:
    summands = instruction.summands
    return instruction.destination in summands and any(isinstance(s, Immediate) for s in summands)


def _join(one: _State, other: _State) -> _State:
    both = {key: _bounded(one[key] | other[key]) for key in one.keys() & other.keys()}
    return one | other | both


def _bounded(sums: _Sums) -> _Sums:
    return sums if len(sums) <= _MAX_CHOICES else _UNKNOWN


def _wrapped(base: int | None, offset: int) -> int | None:
    """Offsets are 16 bits wide, and wrap."""
    total = _add((base, offset))
    return None if total is None else (total + _NEAR_BYTES) % 0x10000 - _NEAR_BYTES
