"""x86-64, decoded by iced. Instructions that move or add addresses are executed; any other
makes what it writes unknown."""

from collections.abc import Callable, Iterator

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

from linkcheck.formats.host_file import HostFile
from linkcheck.isa import (
    x86_64_functions,
    x86_64_registers,
    x86_64_registration,
    x86_64_scan,
    x86_64_slices,
)
from linkcheck.isa.machine import Path, Step
from linkcheck.isa.x86_64_registers import R10, R11, RAX, RDX, RSP
from linkcheck.isa.x86_64_scan import LONGEST_INSTRUCTION
from linkcheck.model.values import MASK, THREAD, Symbolic, Value, add, subtract, truncate

REGISTERS, RESULT, STACK_POINTER = x86_64_registers.COUNT, RAX, RSP
ARGUMENTS = x86_64_registers.ARGUMENTS
CLOBBERED: tuple[int, ...] = (RAX, R10, R11, *ARGUMENTS)
RETURN_ADDRESS_BYTES = 8

# The parts of `InstructionSet` that execute nothing.
references, constants = x86_64_scan.references, x86_64_scan.constants
is_branch = x86_64_scan.is_branch
last_constant, straight_line_start = x86_64_scan.last_constant, x86_64_scan.straight_line_start
find_functions, slices = x86_64_functions.find, x86_64_slices.slices

_WINDOW = 1024  # Bytes handed to one decoder.
# For each general register, its number and its size in bytes.
_GENERAL: dict[int, tuple[int, int]] = {
    register: (RegisterExt.number(RegisterExt.full_register(register)), RegisterExt.size(register))
    for name, register in vars(Register).items()
    if name.isupper() and RegisterExt.is_gpr(register)
}
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_FALLS_THROUGH = (FlowControl.NEXT, FlowControl.XBEGIN_XABORT_XEND)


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
