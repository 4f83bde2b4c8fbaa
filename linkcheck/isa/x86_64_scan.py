"""Finds calls, addresses and constants in x86-64 code by its bytes, with next to no decoding."""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np
from iced_x86 import Decoder, FlowControl, Instruction

from linkcheck.formats.host_file import CHUNK, PAGE, HostFile
from linkcheck.formats.tables import Table, locate, within
from linkcheck.isa.machine import SET_UP_BYTES, SIZES, Reference
from linkcheck.isa.x86_64_registers import ARGUMENTS, RDX, RSP

LONGEST_INSTRUCTION = 15
_RUN_UP_BYTES = 128
_ENDS_STRAIGHT_LINE = (
    *(FlowControl.UNCONDITIONAL_BRANCH, FlowControl.INDIRECT_BRANCH),
    *(FlowControl.CALL, FlowControl.INDIRECT_CALL, FlowControl.RETURN, FlowControl.EXCEPTION),
)
_BRANCHES = (*_ENDS_STRAIGHT_LINE, FlowControl.CONDITIONAL_BRANCH)

# A field such as a register is masked with 0xF8.
_CALL, _JMP, _JMP_SHORT, _ESCAPE, _JCC, _INDIRECT = 0xE8, 0xE9, 0xEB, 0x0F, 0x80, 0xFF
_REX_W, _MOV_LOAD, _LEA, _MOV_IMM32, _MOV_IMM32_MODRM = 0x48, 0x8B, 0x8D, 0xB8, 0xC7
_REP, _MOVQ_LOAD = 0xF3, 0x7E  # With _ESCAPE between them, a load into a vector register.
_REX_B = 0x41
_MODRM_RIP, _MODRM_RIP_MASK, _MODRM_CALL_RIP, _MODRM_JMP_RIP = 0x05, 0xC7, 0x15, 0x25
_PUSH_IMM32, _ADD_RAX_IMM32, _ARITHMETIC_IMM32 = 0x68, 0x05, 0x81
_MODE_DISP32, _MODE_REGISTER, _NO_BASE = 2, 3, 5  # Two modes of ModRM, and a base of SIB.
_DISPLACEMENT_BYTES = (0, 1, 4, 0)  # For each mode in ModRM.


def last_constant(file: HostFile, site: int, argument: int) -> int | None:
    code = file.peek(start := site - SET_UP_BYTES, SET_UP_BYTES)
    found = _constant_move(ARGUMENTS[argument]).search(code[::-1])
    if not (found and (form := found.lastgroup)):
        return None
    value = int.from_bytes(found[form], "big", signed=form == "relative")
    end = start + len(code) - found.start(form)
    loaded = file.load(end + value, 8) if form == "relative" else value
    return loaded if isinstance(loaded, int) else None


@cache
def _constant_move(register: int) -> re.Pattern[bytes]:
    """For code in reverse. Each form starts with its opcode, which a search skips to quickly."""
    is_high, low = divmod(register, 8)
    movabs = bytes([_MOV_IMM32 + low, _REX_W | is_high])
    mov = bytes([_MOV_IMM32 + low] + [_REX_B] * is_high)
    load = bytes([low << 3 | _MODRM_RIP, _MOV_LOAD, _REX_W | is_high << 2])
    forms = (
        rb"%s(?<=(?P<wide>.{8})..)" % re.escape(movabs),
        rb"%s(?<=(?P<narrow>\0...).{%d})(?!\x48)" % (re.escape(mov), len(mov)),
        rb"%s(?<=(?P<relative>....)...)" % re.escape(load),
    )
    return re.compile(b"|".join(forms), re.DOTALL)


def straight_line_start(file: HostFile, code: range, limit: int) -> int | None:
    # Decoding that starts inside an instruction falls into step within a few.
    start = max(code.start, code.stop - limit - _RUN_UP_BYTES)
    data = file.peek(start, code.stop - start + LONGEST_INSTRUCTION)
    for instruction in Decoder(64, data, ip=start):
        if instruction.ip >= code.stop:
            return start if instruction.ip == code.stop else None
        if instruction.flow_control in _ENDS_STRAIGHT_LINE or code.stop - instruction.ip > limit:
            start = instruction.next_ip
    return None


def is_branch(file: HostFile, site: int) -> bool:
    code = file.function_at(site) or range(0)

    def holds_it(run_up: int) -> bool:
        start = max(code.start, site - run_up)
        data = file.peek(start, site - start + LONGEST_INSTRUCTION)
        ending_later = (i for i in Decoder(64, data, ip=start) if i.next_ip > site)
        return next(ending_later, Instruction()).flow_control in _BRANCHES

    # A short run-up may still be out of step, so only a long one can say no.
    return holds_it(_RUN_UP_BYTES) or holds_it(PAGE // 2)


def constants(code: bytes) -> tuple[Table, Table]:
    padded = code + bytes(LONGEST_INSTRUCTION)
    data = np.frombuffer(padded, np.uint8)
    words: Table = np.ndarray(len(padded) - 3, "<i4", padded, strides=(1,))
    to_register = np.flatnonzero(data & 0xF8 == _MOV_IMM32)
    by_modrm = np.flatnonzero(data == _MOV_IMM32_MODRM)
    immediates = _after_operand(data, by_modrm + 1)
    sites = np.concatenate([to_register, by_modrm])
    return sites, words[np.concatenate([to_register + 1, immediates])]


def _tail_calls(file: HostFile, sites: Table, distances: Table) -> tuple[Table, Table]:
    """The short jumps to a function. Two bytes prove little, so each is decoded to make sure."""
    targets = sites + 2 + distances
    is_call = locate(np.asarray(file.function_starts), targets)[1]
    for index in np.flatnonzero(is_call).tolist():
        code = file.function_at(site := int(sites[index]))
        is_call[index] = code and straight_line_start(file, range(code.start, site), 0) is not None
    return sites[is_call], targets[is_call]


def references(file: HostFile) -> Iterator[tuple[Reference, Table, Table]]:
    for section in file.code:
        for start, chunk in file.chunks(section, overlap=LONGEST_INSTRUCTION):
            size = min(len(chunk), CHUNK)
            chunk += bytes(LONGEST_INSTRUCTION)
            code = np.frombuffer(chunk, np.uint8)
            words: Table = np.ndarray(len(chunk) - 3, "<i4", chunk, strides=(1,))
            first, second = code[:size], code[1 : size + 1]

            at = np.flatnonzero(first & 0xFC == _CALL)
            far, short = at[code[at] <= _JMP], at[code[at] == _JMP_SHORT]
            yield Reference.CALL, start + far, start + far + 5 + words[far + 1]
            yield Reference.CALL, *_tail_calls(file, start + short, code[short + 1].view(np.int8))
            at = np.flatnonzero((first == _ESCAPE) & (second & 0xF0 == _JCC))  # As to a cold part.
            yield Reference.CALL, start + at, start + at + 6 + words[at + 2]

            at = np.flatnonzero(first == _MOV_IMM32 + RDX)
            at = at[(words[at + 1] >= SIZES.start) & (words[at + 1] < SIZES.stop)]
            yield Reference.SIZE, start + at, words[at + 1].astype(np.int64)

            at = np.flatnonzero(code[1 : size + 2] & _MODRM_RIP_MASK == _MODRM_RIP)
            opcode, modrm, targets = code[at], code[at + 1], start + at + 6 + words[at + 2]
            is_call = (modrm == _MODRM_CALL_RIP) | (modrm == _MODRM_JMP_RIP)
            is_call &= (opcode == _INDIRECT) & (at < size)
            yield Reference.CALL_THROUGH, start + at[is_call], targets[is_call]
            is_move = (code[at - 1] & 0xF8 == _REX_W) & ((opcode == _MOV_LOAD) | (opcode == _LEA))
            yield Reference.ADDRESS, start + at[is_move] - 1, targets[is_move]
            is_movq = (opcode == _MOVQ_LOAD) & (code[at - 1] == _ESCAPE) & (code[at - 2] == _REP)
            yield Reference.ADDRESS, start + at[is_movq] - 2, targets[is_movq]
            is_other = ~(is_call | is_move | is_movq)  # Such as a load into a vector register.
            yield Reference.WORD, start + at[is_other], targets[is_other]

            # No other code model spends a 64-bit immediate on a number that fits in 32 bits.
            at = np.flatnonzero((first & 0xFE == _REX_W) & (second & 0xF8 == _MOV_IMM32))
            at = at[words[at + 6] == words[at + 2] >> 31]
            yield Reference.FROM_TABLE, start + at, words[at + 2].astype(np.int64)
            if not file.is_position_independent:
                for sites, fields in _absolute_fields(code, size):
                    targets = words[fields].astype(np.int64)
                    is_address = within(targets, [file.extent])  # Most are small numbers.
                    yield Reference.ADDRESS, start + sites[is_address], targets[is_address]


def _absolute_fields(code: Table, size: int) -> Iterator[tuple[Table, Table]]:
    """Instructions that may hold an address whole, and where in them its four bytes start."""
    first, second = code[:size], code[1 : size + 1]
    at = np.flatnonzero((first & 0xF8 == _MOV_IMM32) | (first == _PUSH_IMM32))
    yield at, at + 1
    is_wide = first & 0xF8 == _REX_W
    at = np.flatnonzero(is_wide & (second == _ADD_RAX_IMM32))
    yield at, at + 2
    at = np.flatnonzero(is_wide & ((second == _MOV_IMM32_MODRM) | (second == _ARITHMETIC_IMM32)))
    yield at, _after_operand(code, at + 2)
    # An element of a table, with the table's address as the displacement.
    is_move = is_wide & ((second == _MOV_LOAD) | (second == _LEA))
    for is_opcode, length in (is_move, 2), (first == _INDIRECT, 1):
        at = np.flatnonzero(is_opcode)
        modrm, sib = code[at + length], code[at + length + 1]
        at = at[(modrm >> 6 == _MODE_DISP32) | _has_no_base(modrm, sib)]
        yield at, _after_operand(code, at + length) - 4


def _after_operand(code: Table, at: Table) -> Table:
    """Past each ModRM byte, with its SIB byte and displacement."""
    modrm = code[at]
    mode, base = modrm >> 6, modrm & 7
    has_sib = (base == RSP) & (mode != _MODE_REGISTER)
    is_far = (modrm & _MODRM_RIP_MASK == _MODRM_RIP) | _has_no_base(modrm, code[at + 1])
    displacement = np.where(is_far, 4, np.array(_DISPLACEMENT_BYTES)[mode])
    return np.asarray(at + 1 + has_sib + displacement)


def _has_no_base(modrm: Table, sib: Table) -> Table:
    return np.asarray((modrm & _MODRM_RIP_MASK == RSP) & (sib & 7 == _NO_BASE))
