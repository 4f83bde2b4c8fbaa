"""Kernels whose machine code only traps, fails an assert or prints a message."""

from functools import lru_cache
from typing import NamedTuple

from linkcheck.formats.cubin import SMALL_BYTES, Cubin
from linkcheck.isa import sass
from linkcheck.model.device import Stub

_TRAP_LOW, _CALL_LOW = sass.TRAP & 0xFF, sass.CALL_ABS & 0xFF
_CONTROL = frozenset([sass.BRA, sass.EXIT, sass.TRAP, sass.CALL_ABS, sass.LEPC])
_NO_WORK = (
    _CONTROL | sass.CONVERGENCE | {sass.LDC, sass.LDCU, sass.NOP, sass.S2R, sass.S2UR, sass.STL}
)


class _Outline(NamedTuple):
    traps: bool
    branches: bool
    does_work: bool


def failing_kernels(cubin: Cubin) -> dict[str, Stub]:
    """Only those that have parameters."""
    stubs, parameters = {}, cubin.attributes.parameters
    for code, same in cubin.small_kernels.items():
        low_bytes = code[:: sass.SIZE]  # Of the opcodes. They rule out most kernels undecoded.
        may_fail = len(code) <= SMALL_BYTES and (_TRAP_LOW in low_bytes or _CALL_LOW in low_bytes)
        if not (may_fail and (outline := _outline(code, cubin.sm))):
            continue
        for kernel, section in same:
            named = cubin.relocations.get(section)
            if named and any(isinstance(target, int) for target in named.values()):
                continue  # It calls the cubin's own code.
            if any(parameters[section]) and (stub := _stub(outline, cubin.externs(section))):
                stubs[kernel] = stub
    return stubs


@lru_cache(maxsize=64)
def _stub(outline: _Outline, calls: frozenset[str]) -> Stub | None:
    return Stub.of(calls, **outline._asdict())


@lru_cache(maxsize=1024)
def _outline(code: bytes, sm: int) -> _Outline | None:
    """None for a kernel that both works and branches, as nearly all do."""
    traps = branches = does_work = False
    for index, instruction in enumerate(sass.without_barrier_reset(sass.decode(code, sm))):
        opcode = instruction.opcode
        if opcode == sass.BRA and instruction.branch_target(index) == index:
            break  # The loop that pads the end.
        if opcode == sass.EXIT and instruction.is_unconditional and not branches:
            break
        traps |= opcode == sass.TRAP
        branches |= opcode in (sass.BRA, sass.BRX, sass.EXIT, sass.CALL_REL)
        branches |= opcode in _CONTROL and instruction.is_guarded
        does_work |= opcode >= sass.FIRST_NOT_ARITHMETIC and opcode not in _NO_WORK
        does_work = does_work or _reads_a_parameter(instruction)
        if does_work and branches:
            return None
    return _Outline(traps, branches, does_work)


def _reads_a_parameter(instruction: sass.Instruction) -> bool:
    bank, offset = constant = instruction.constant
    if bank != sass.PARAMETER_BANK or offset < sass.first_parameter(instruction.sm):
        return False
    return instruction.constant_index is not None or constant in instruction.operands
