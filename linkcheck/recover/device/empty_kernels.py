"""Kernels whose machine code returns without doing anything."""

from functools import lru_cache

from linkcheck.formats.cubin import Cubin
from linkcheck.isa import sass

_MAX_BYTES = 256  # Code is padded.
_MAX_BYTES_ON_SM_87 = 512  # Its kernels have a longer prologue.
_MAX_BYTES_BEFORE_SM_70 = 64  # Too few for a store and its address.
_PROLOGUE = 8  # Instructions.
_NO_EFFECT = frozenset([sass.LDC, sass.LDCU, sass.NOP, sass.S2R])
_NO_EFFECT_IN_DEBUG = _NO_EFFECT | {sass.STL, sass.LDL, sass.LD, sass.MEMBAR, sass.ERRBAR}


def empty_kernels(cubin: Cubin) -> dict[str, int]:
    """Each with the bytes of its parameters."""
    sm, is_debug, parameters = cubin.sm, cubin.is_debug, cubin.attributes.parameters
    return {
        kernel: sum(parameters[section])
        for code, same in cubin.small_kernels.items()
        if _is_short(code, sm, is_debug) and _only_returns(code, sm, is_debug)
        for kernel, section in same
    }


def _is_short(code: bytes, sm: int, is_debug: bool) -> bool:
    if sm < sass.OLDEST_SM:
        return len(code) <= _MAX_BYTES_BEFORE_SM_70
    return is_debug or len(code) <= (_MAX_BYTES_ON_SM_87 if sm == 87 else _MAX_BYTES)


@lru_cache(maxsize=1024)  # A library has the same few empty bodies thousands of times.
def _only_returns(code: bytes, sm: int, is_debug: bool) -> bool:
    if sm < sass.OLDEST_SM:
        return True
    without_effect = _NO_EFFECT_IN_DEBUG if is_debug else _NO_EFFECT
    stack_pointers: set[sass.Operand] = {sass.STACK_POINTER}
    decoded = sass.without_barrier_reset(sass.decode(code, sm))
    has_frame = is_debug and any(i.destination == sass.STACK_POINTER for i in decoded[1:_PROLOGUE])
    for index, instruction in enumerate(decoded):
        opcode = instruction.opcode
        if not stack_pointers.isdisjoint(instruction.summands):
            stack_pointers |= {instruction.destination} - {sass.RZ}
        elif instruction.destination != sass.STACK_POINTER:
            stack_pointers.discard(instruction.destination)
        if has_frame and index < _PROLOGUE and opcode in (sass.BRA, sass.TRAP):
            continue  # The check for stack overflow.
        if opcode == sass.ST and instruction.register(sass.RA) in stack_pointers:
            continue
        if opcode == sass.EXIT:
            if instruction.is_unconditional:
                return True
        elif opcode == sass.BRA:
            if instruction.branch_target(index) != index + 1:
                return False
        elif opcode >= sass.FIRST_NOT_ARITHMETIC and opcode not in without_effect:
            return False
    return False
