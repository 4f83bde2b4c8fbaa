"""x86-64, decoded by iced. Instructions that move or add addresses are executed; any other
makes what it writes unknown."""

import re
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from iced_x86 import (
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

from linkcheck.formats.host_file import CHUNK, HostFile
from linkcheck.formats.tables import Table, locate, within
from linkcheck.isa import x86_64_functions, x86_64_registers, x86_64_registration
from linkcheck.isa.machine import SET_UP_BYTES, SIZES, Path, Reference, Step
from linkcheck.isa.x86_64_registers import R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI, RSP
from linkcheck.model.values import MASK, THREAD, Symbolic, Value, add, subtract, truncate

REGISTERS, RESULT, STACK_POINTER = x86_64_registers.COUNT, RAX, RSP
ARGUMENTS: tuple[int, ...] = (RDI, RSI, RDX, RCX, R8, R9)
CLOBBERED: tuple[int, ...] = (RAX, R10, R11, *ARGUMENTS)
RETURN_ADDRESS_BYTES = 8

_WINDOW = 1024  # Bytes handed to one decoder.
LONGEST_INSTRUCTION = 15
# For each general register, its number and its size in bytes.
_GENERAL: dict[int, tuple[int, int]] = {
    register: (RegisterExt.number(RegisterExt.full_register(register)), RegisterExt.size(register))
    for name, register in vars(Register).items()
    if name.isupper() and RegisterExt.is_gpr(register)
}
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_FALLS_THROUGH = (FlowControl.NEXT, FlowControl.XBEGIN_XABORT_XEND)
_ENDS_STRAIGHT_LINE = (
    *(FlowControl.UNCONDITIONAL_BRANCH, FlowControl.INDIRECT_BRANCH),
    *(FlowControl.CALL, FlowControl.INDIRECT_CALL, FlowControl.RETURN, FlowControl.EXCEPTION),
)

# `references` searches bytes without decoding them. A field such as a register is masked with 0xF8.
_CALL, _JMP, _JMP_SHORT, _ESCAPE, _JCC, _INDIRECT = 0xE8, 0xE9, 0xEB, 0x0F, 0x80, 0xFF
_REX_W, _MOV_LOAD, _LEA, _MOV_IMM32, _MOV_IMM32_MODRM = 0x48, 0x8B, 0x8D, 0xB8, 0xC7
_REP, _MOVQ_LOAD = 0xF3, 0x7E  # With _ESCAPE between them, a load into a vector register.
_REX_B = 0x41
_MODRM_RIP, _MODRM_RIP_MASK, _MODRM_CALL_RIP, _MODRM_JMP_RIP = 0x05, 0xC7, 0x15, 0x25
_PUSH_IMM32, _ADD_RAX_IMM32, _ARITHMETIC_IMM32 = 0x68, 0x05, 0x81
_MODE_DISP32, _MODE_REGISTER, _NO_BASE = 2, 3, 5  # Two modes of ModRM, and a base of SIB.
_DISPLACEMENT_BYTES = (0, 1, 4, 0)  # For each mode in ModRM.


def stepper(file: HostFile) -> Step:
    return _Stepper(file).step


def registration_stepper(file: HostFile) -> Step:
    return x86_64_registration.stepper(file, stepper(file))


class _Stepper:
    def __init__(self, file: HostFile) -> None:
        self._file = file
        self._decoder = Decoder(64, b"")
        self._next = self._limit = -1
        self._instruction = Instruction()
        self._effects = InstructionInfoFactory()

    def step(self, path: Path, address: int) -> int | None:
        if address != self._next or address > self._limit:
            self._decoder = Decoder(64, self._file.peek(address, _WINDOW), ip=address)
            self._limit = address + _WINDOW - LONGEST_INSTRUCTION
        instruction = self._instruction
        self._decoder.decode_out(instruction)
        self._next = following = instruction.next_ip  # A call may run the stepper elsewhere.
        if execute := _EXECUTE.get(instruction.mnemonic):
            execute(path, instruction)
            return following
        flow = instruction.flow_control
        if flow in _FALLS_THROUGH:
            self._forget_outputs(path, instruction)
        elif flow == FlowControl.CONDITIONAL_BRANCH:
            path.branch(address, instruction.near_branch_target)
        elif instruction.mnemonic == Mnemonic.JMP:
            return path.jump(address, _read(path, instruction, 0))
        else:
            if flow == FlowControl.RETURN:
                path.leave()
            return None
        return following

    def _forget_outputs(self, path: Path, instruction: Instruction) -> None:
        effects = self._effects.info(instruction)
        for memory in effects.used_memory():
            if memory.access not in (OpAccess.WRITE, OpAccess.COND_WRITE):
                path.load(_address(path, instruction), 0)
            if memory.access in _WRITES:
                path.store(instruction.ip, _address(path, instruction), _size(instruction), None)
        for used in effects.used_registers():
            if used.access in _WRITES and used.register in _GENERAL:
                path.registers[_GENERAL[used.register][0]] = None
            elif used.access in _WRITES and RegisterExt.is_vector_register(used.register):
                path.forget_vector(RegisterExt.number(used.register))


def _size(instruction: Instruction) -> int:
    return MemorySizeExt.size(instruction.memory_size)


def _address(path: Path, instruction: Instruction) -> Value:
    base, displacement = instruction.memory_base, instruction.memory_displacement
    if base == Register.RIP:
        return displacement
    address = add(_register(path, base), displacement) if base else displacement
    if instruction.memory_index:
        index = _register(path, instruction.memory_index)
        scale = instruction.memory_index_scale
        if scale > 1:
            index = index * scale if isinstance(index, int) else None
        address = add(address, index)
    return add(Symbolic(THREAD), address) if instruction.segment_prefix == Register.FS else address


def _register(path: Path, register: int) -> Value:
    number, size = _GENERAL.get(register, (0, 0))
    if size == 8:
        return path.registers[number]
    return truncate(path.registers[number], 4) if size == 4 else None


def _read(path: Path, instruction: Instruction, operand: int) -> Value:
    kind = instruction.op_kind(operand)
    if kind == OpKind.REGISTER:
        return _register(path, instruction.op_register(operand))
    if kind == OpKind.MEMORY:
        return path.load(_address(path, instruction), _size(instruction))
    if kind == OpKind.NEAR_BRANCH64:
        return instruction.near_branch_target
    if OpKind.IMMEDIATE8 <= kind <= OpKind.IMMEDIATE32TO64:
        return instruction.immediate(operand) & MASK
    return None


def _write(path: Path, instruction: Instruction, value: Value) -> None:
    if instruction.op0_kind == OpKind.MEMORY:
        path.store(instruction.ip, _address(path, instruction), _size(instruction), value)
    elif general := _GENERAL.get(instruction.op0_register):
        number, size = general
        path.registers[number] = value if size == 8 else truncate(value, 4) if size == 4 else None


def _call(path: Path, instruction: Instruction) -> None:
    # A linker that makes a call direct pads it with a prefix. `references` knows it by its opcode.
    is_direct = instruction.op0_kind == OpKind.NEAR_BRANCH64
    path.call(instruction.next_ip - 5 if is_direct else instruction.ip, _read(path, instruction, 0))


def _push(path: Path, instruction: Instruction) -> None:
    value = _read(path, instruction, 0)
    top = path.registers[STACK_POINTER] = add(path.registers[STACK_POINTER], -8)
    path.store(instruction.ip, top, 8, value)


def _pop(path: Path, instruction: Instruction) -> None:
    top = path.registers[STACK_POINTER]
    path.registers[STACK_POINTER] = add(top, 8)
    _write(path, instruction, path.load(top, 8))


def _xor(path: Path, instruction: Instruction) -> None:
    is_zeroing = instruction.op1_kind == instruction.op0_kind == OpKind.REGISTER and (
        instruction.op0_register == instruction.op1_register
    )
    _write(path, instruction, 0 if is_zeroing else None)


def _or(path: Path, instruction: Instruction) -> None:
    left, right = _read(path, instruction, 0), _read(path, instruction, 1)
    if isinstance(left, int) and isinstance(right, int):
        _write(path, instruction, left | right)
    else:
        _write(path, instruction, MASK if right == MASK else None)  # How -Os writes -1.


def _and(path: Path, instruction: Instruction) -> None:
    left, right = _read(path, instruction, 0), _read(path, instruction, 1)
    if isinstance(left, int) and isinstance(right, int):
        _write(path, instruction, left & right)
    elif instruction.op0_register != Register.RSP:  # Aligning the stack only moves the frame.
        _write(path, instruction, 0 if right == 0 else None)


def _multiply(path: Path, instruction: Instruction) -> None:
    """With one operand the product fills two registers, and is not followed."""
    if (operands := instruction.op_count) == 1:
        path.registers[RAX] = path.registers[RDX] = None
        return
    left, right = _read(path, instruction, operands - 2), _read(path, instruction, operands - 1)
    product = left * right & MASK if isinstance(left, int) and isinstance(right, int) else None
    _write(path, instruction, product)


def _shift_left(path: Path, instruction: Instruction) -> None:
    value, bits = _read(path, instruction, 0), _read(path, instruction, 1)
    shifted = value << bits % 64 if isinstance(value, int) and isinstance(bits, int) else None
    _write(path, instruction, shifted and shifted & MASK)


def _sign_extended(value: Value) -> Value:
    """From four bytes. A negative number is not followed."""
    low = truncate(value, 4)
    return low if isinstance(low, int) and low < 1 << 31 else None


def _cdqe(path: Path, _: Instruction) -> None:
    path.registers[RAX] = _sign_extended(path.registers[RAX])


def _move_vector(path: Path, instruction: Instruction) -> None:
    target, source = instruction.op0_register, instruction.op1_register
    if instruction.op1_kind == OpKind.MEMORY:
        address = _address(path, instruction)
        path.load_vector(RegisterExt.number(target), address, _size(instruction))
    elif instruction.op0_kind == OpKind.MEMORY:
        address = _address(path, instruction)
        path.store_vector(instruction.ip, address, _size(instruction), RegisterExt.number(source))
    elif target in _GENERAL:
        _write(path, instruction, path.low_half(RegisterExt.number(source)))
    else:
        path.forget_vector(RegisterExt.number(target))


_VECTOR_MOVES = ("MOVQ", "MOVAPS", "MOVUPS", "MOVDQA", "MOVDQU")
_EXECUTE: dict[int, Callable[[Path, Instruction], None]] = {
    Mnemonic.MOV: lambda p, i: _write(p, i, _read(p, i, 1)),
    Mnemonic.LEA: lambda p, i: _write(p, i, _address(p, i)),
    Mnemonic.ADD: lambda p, i: _write(p, i, add(_read(p, i, 0), _read(p, i, 1))),
    Mnemonic.SUB: lambda p, i: _write(p, i, subtract(_read(p, i, 0), _read(p, i, 1))),
    Mnemonic.CMP: lambda p, i: p.compare(_read(p, i, 0), _read(p, i, 1)),
    Mnemonic.CALL: _call,
    Mnemonic.NOP: lambda p, i: None,
    Mnemonic.PUSH: _push,
    Mnemonic.POP: _pop,
    Mnemonic.XOR: _xor,
    Mnemonic.OR: _or,
    Mnemonic.AND: _and,
    Mnemonic.IMUL: _multiply,
    Mnemonic.SHL: _shift_left,
    Mnemonic.MOVSXD: lambda p, i: _write(p, i, _sign_extended(_read(p, i, 1))),
    Mnemonic.CDQE: _cdqe,
    **{getattr(Mnemonic, avx + name): _move_vector for avx in ("", "V") for name in _VECTOR_MOVES},
}


def after_jumps(file: HostFile, code: range) -> Iterator[int]:
    has_ended = False
    for instruction in Decoder(64, b"".join(c for _, c in file.chunks(code)), ip=code.start):
        if instruction.mnemonic != Mnemonic.NOP:
            if has_ended:
                yield instruction.ip
            has_ended = instruction.mnemonic in (Mnemonic.JMP, Mnemonic.RET)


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
    start = max(code.start, code.stop - limit - _WINDOW // 8)
    data = file.peek(start, code.stop - start + LONGEST_INSTRUCTION)
    for instruction in Decoder(64, data, ip=start):
        if instruction.ip >= code.stop:
            return start if instruction.ip == code.stop else None
        if instruction.flow_control in _ENDS_STRAIGHT_LINE or code.stop - instruction.ip > limit:
            start = instruction.next_ip
    return None


def constants(code: bytes) -> tuple[Table, Table]:
    padded = code + bytes(LONGEST_INSTRUCTION)
    data = np.frombuffer(padded, np.uint8)
    words: Table = np.ndarray(len(padded) - 3, "<i4", padded, strides=(1,))
    to_register = np.flatnonzero(data & 0xF8 == _MOV_IMM32)
    by_modrm = np.flatnonzero(data == _MOV_IMM32_MODRM)
    immediates = _after_operand(data, by_modrm + 1)
    sites = np.concatenate([to_register, by_modrm])
    return sites, words[np.concatenate([to_register + 1, immediates])]


def find_functions(file: HostFile, known: set[int]) -> set[int] | None:
    return x86_64_functions.find(file, known)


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
    is_absolute = (code[:-1] & 0xC0 == _MODE_DISP32 << 6) | _has_no_base(code[:-1], code[1:])
    is_move = is_wide & ((second == _MOV_LOAD) | (second == _LEA))
    for is_opcode, length in (is_move, 2), (first == _INDIRECT, 1):
        at = np.flatnonzero(is_opcode & is_absolute[length : size + length])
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
