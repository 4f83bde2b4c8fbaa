"""The 16-byte machine instructions of sm_70 and later.

NVIDIA does not document them. These fields were read off nvdisasm, and tests hold them to it.

    bit   0        9      12      16   24   32                      64   72          105
          | opcode | form | guard | Rd | Ra | Rb, or an immediate   | Rc | modifiers | scheduling |
    in a memory access:                     | Rb | 40: displacement |
    with an operand c[bank][offset]:        | 38: offset | 54: bank |

The form says which of the sources a, b and c is not a register. That one takes the place of Rb.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from linkcheck.formats.tables import Table, among, table

OLDEST_SM, NEWEST_SM = 70, 121
SIZE = 16


class Field:
    def __init__(self, start: int, width: int) -> None:
        self.start, self.width, self.ones = start, width, (1 << width) - 1
        self.mask = self.ones << start


OPCODE, FORM, GUARD, OPCODE_AND_FORM = Field(0, 9), Field(9, 3), Field(12, 4), Field(0, 12)
RD, RA, RB, RC = Field(16, 8), Field(24, 8), Field(32, 8), Field(64, 8)
URA, URB, URC = Field(24, 6), Field(32, 6), Field(64, 6)  # The same, as uniform registers.
IMMEDIATE, IMMEDIATE_64_LOW, DISPLACEMENT = Field(32, 32), Field(24, 32), Field(40, 24)
BANK, OFFSET, LDCU_OFFSET = Field(54, 5), Field(38, 16), Field(37, 17)
DATA_SIZE, LOP3_TABLE, LEA_SHIFT = Field(73, 3), Field(72, 8), Field(75, 5)
IADD_IS_64, MOV_IS_64, SCHEDULING = Field(73, 1), Field(80, 1), Field(105, 23)
BRANCH_MODE, BRANCH_DISTANCE, BRANCH_PREDICATE = Field(32, 2), Field(34, 48), Field(87, 4)

B32, B64, B128 = 4, 5, 6  # Values of DATA_SIZE. Those below are bytes and halves.
_DATA_BYTES = np.array([1, 1, 2, 2, 4, 8, 16, 16])
C_IMMEDIATE, C_CONSTANT, B_IMMEDIATE, B_CONSTANT, B_UNIFORM, C_UNIFORM = range(2, 8)  # Forms.
IMMEDIATE_FORMS, CONSTANT_FORMS = (B_IMMEDIATE, C_IMMEDIATE), (B_CONSTANT, C_CONSTANT)
_UNIFORM_FORMS, _C_FORMS = (B_UNIFORM, C_UNIFORM), (C_IMMEDIATE, C_CONSTANT, C_UNIFORM)

# Bank 3 holds the `__constant__` variables. Bank 4 has a slot for each other variable's address.
PARAMETER_BANK, LITERAL_BANK, VARIABLE_BANK, SLOT_BANK = 0, 2, 3, 4
STACK_POINTER, RZ, _URZ_BEFORE_SM_100, _PT = 1, 255, 63, 7  # RZ is always zero, and PT true.
UNIFORM = 256  # Added to the number of a uniform register.
SPILL = 1 << 32  # Added to a stack offset, to number a spilled word like a register.

# Opcodes. From _U up to FIRST_NOT_ARITHMETIC they are the uniform twins of those below _U.
_U, FIRST_NOT_ARITHMETIC = 0x80, 0x100
MOV, SEL, IADD3, LEA, LOP3, PRMT, IMAD, IMAD_WIDE = 0x02, 0x07, 0x10, 0x11, 0x12, 0x16, 0x24, 0x25
SHF, HFMA2, IADD, VIADD, UIADD3_64, R2UR = 0x19, 0x31, 0x35, 0x36, 0x97, 0xCA
CS2R, DMUL, DADD, DFMA, ULDC, ULDC_INDEXED = 0x05, 0x28, 0x29, 0x2B, 0xB9, 0xBB
R2P, FSETP, ISETP, PLOP3, DSETP, HSETP2, FCHK = 0x04, 0x0B, 0x0C, 0x1C, 0x2A, 0x34, 0x102
CALL_ABS, CALL_REL, BRA, BRX, EXIT, LEPC, RET = 0x143, 0x144, 0x147, 0x149, 0x14D, 0x14E, 0x150
LD, LDG, LDC, LDL, LDS, SHFL, LDCU, LDGSTS = 0x180, 0x181, 0x182, 0x183, 0x184, 0x189, 0x1AC, 0x1AE
ST, STG, STL, STS, CCTL, MEMBAR, ERRBAR = 0x185, 0x186, 0x187, 0x188, 0x18F, 0x192, 0x1AB
NOP, S2R, TRAP, _R2UR_BEFORE_SM_90, S2UR, REDUX = 0x118, 0x119, 0x15C, 0x1C2, 0x1C3, 0x1C4
# BSYNC, BREAK, BSSY, YIELD, WARPSYNC and the two kinds of BMOV: they only keep a warp together.
CONVERGENCE = frozenset([0x141, 0x142, 0x145, 0x146, 0x148, 0x155, 0x156])
ATOMICS = frozenset([0x18A, 0x18B, 0x1A2, 0x1A3, 0x1A8, 0x1A9])  # The kinds of ATOM and ATOMG.
REDUCTIONS = frozenset([0x18E, 0x1A6])  # The kinds of RED.
_LAST_CONVERSION = 0x113  # Of the opcodes above it, only _OTHER_WRITERS write a register.
LDG_256, STG_256 = 0x17E, 0x17F  # From sm_100. Each has its data in two groups of registers.
_OTHER_WRITERS = ATOMICS | {LD, LDG, LDC, LDL, LDS, SHFL, LDCU, S2UR, REDUX, S2R, LEPC}
SET_PREDICATES = {R2P, FSETP, ISETP, PLOP3, DSETP, HSETP2, FCHK, _U | FSETP, _U | ISETP, _U | PLOP3}
_WRITE_A_PAIR = {CS2R, DMUL, DADD, DFMA, IMAD_WIDE, _U | IMAD_WIDE, UIADD3_64, LEPC}
_HAVE_DATA_SIZE = ATOMICS | {LD, LDG, LDC, LDL, LDS, LDCU, ULDC, ULDC_INDEXED, ST, STG, STL, STS}

# Besides arithmetic, conversions and special functions can have a constant operand, and these two.
_WARPSYNC, _NANOSLEEP = 0x148, 0x15D
_TAKES_CONSTANT = np.isin(
    range(OPCODE.ones + 1), [*range(_LAST_CONVERSION + 1), _WARPSYNC, _NANOSLEEP]
)

_CHUNK_BYTES = 1 << 22  # Keeps a scan's temporary arrays in the cache.


def constant_window(sm: int) -> int:
    """Where bank 0 holds the generic address of constant memory, which -G code adds offsets to."""
    return 0x50 if sm < 90 else 0xD0 if sm < 100 else 0x120


def first_parameter(sm: int) -> int:
    """Where a kernel's parameters start in bank 0."""
    return 0x160 if sm < 90 else 0x210 if sm < 100 else 0x380


class Constant(NamedTuple):
    bank: int
    offset: int


class Immediate(NamedTuple):
    value: int


Operand = int | Constant | Immediate  # An int is a register.


class ConstantLoads(NamedTuple):
    instruction: Table
    bank: Table
    offset: Table
    is_indexed: Table
    size: Table  # In bytes. One load can serve several neighbouring variables.


def constant_loads(code: memoryview, sm: int, *, with_window: bool) -> ConstantLoads:
    """Every read of banks 3 and 4 in `code`, and of the constant window if that is wanted."""
    starts = range(0, max(len(code), 1), _CHUNK_BYTES)
    pieces = ((start // SIZE, code[start : start + _CHUNK_BYTES]) for start in starts)
    window = constant_window(sm) if with_window else None
    index = np.concatenate([first + _candidates(piece, window) for first, piece in pieces])
    halves = np.frombuffer(code, "<i8", len(code) // SIZE * 2).reshape(-1, 2)[index]

    def field(which: Field) -> Table:
        half, start = divmod(which.start, 64)
        return np.asarray(halves[:, half] >> start & which.ones)

    form, opcode, bank = field(FORM), field(OPCODE), field(BANK)
    is_ldcu = (opcode == LDCU) & (form == C_CONSTANT)
    is_load = is_ldcu | (opcode == LDC) & (form == B_CONSTANT)
    is_operand = ((form == B_CONSTANT) | (form == C_CONSTANT)) & _TAKES_CONSTANT[opcode]
    offset = np.where(is_ldcu, field(LDCU_OFFSET), field(OFFSET))
    is_indexed = is_load & (field(RA) != RZ) | (opcode == ULDC_INDEXED)
    keep = (is_load | is_operand) & ((bank != PARAMETER_BANK) | (offset == constant_window(sm)))
    size = np.where(is_load | (opcode == ULDC) | (opcode == ULDC_INDEXED), field(DATA_SIZE), B32)
    size = _DATA_BYTES[size]
    return ConstantLoads(*(column[keep] for column in (index, bank, offset, is_indexed, size)))


def _candidates(code: memoryview, window: int | None) -> Table:
    """The instructions whose FORM and BANK or OFFSET are of interest, whatever their opcode."""
    count = len(code) // SIZE
    # This passes over gigabytes. NumPy is fastest on narrow numbers that lie side by side.
    quarters = np.frombuffer(code, "<u2", count * 8)
    bank = quarters[3::8].copy()  # Bits 48 to 63.
    bank &= BANK.mask >> 48
    bank -= VARIABLE_BANK << BANK.start - 48
    wanted = bank <= SLOT_BANK - VARIABLE_BANK << BANK.start - 48
    if window is not None:
        place = np.frombuffer(code, "<u4", count * 4)[1::4] & (BANK.mask | OFFSET.mask) >> 32
        for offset in (OFFSET, LDCU_OFFSET):
            wanted |= place == window << offset.start - 32
    found = wanted.nonzero()[0]
    # Nearly all of these have an immediate there, and are dropped while they are in the cache.
    form = (quarters[::8][found] & FORM.mask) >> FORM.start
    return np.asarray(found[(form == B_CONSTANT) | (form == C_CONSTANT)])


class Instruction:
    __slots__ = ("bits", "form", "opcode", "sm")

    def __init__(self, bits: int, sm: int) -> None:
        self.bits, self.sm = bits, sm
        self.opcode, self.form = bits & OPCODE.ones, bits >> FORM.start & FORM.ones
        if self.opcode == _R2UR_BEFORE_SM_90 and sm < 90:
            self.opcode = R2UR

    def field(self, field: Field) -> int:
        return self.bits >> field.start & field.ones

    def signed(self, field: Field) -> int:
        value = self.field(field)
        return value - (value >> field.width - 1 << field.width)

    @property
    def is_guarded(self) -> bool:
        return self.field(GUARD) != _PT

    @property
    def is_uniform(self) -> bool:
        return _U <= self.opcode < FIRST_NOT_ARITHMETIC and self.opcode != R2UR

    @property
    def base_opcode(self) -> int:
        """The opcode, with a uniform one given as its ordinary twin."""
        if self.opcode == UIADD3_64:
            return IADD3
        if self.opcode == IADD and self.sm < 100:
            return HFMA2  # Before Blackwell this opcode is HFMA2.MMA.
        return self.opcode - _U if self.is_uniform else self.opcode

    @property
    def width(self) -> int:
        """How many registers it writes, loads or stores."""
        if self.opcode in _HAVE_DATA_SIZE:
            if self.opcode in ATOMICS:  # They count differently: 0 and 1 are the 32-bit types.
                return 1 if self.field(DATA_SIZE) < 2 else 2
            return {B64: 2, B128: 4}.get(self.field(DATA_SIZE), 1)
        if self.sm >= 100:  # Blackwell has 64-bit forms of these.
            if self.base_opcode == MOV and (self.form == C_IMMEDIATE or self.field(MOV_IS_64)):
                return 2
            if self.base_opcode == SEL and self.form in _C_FORMS:
                return 2
            if self.opcode == IADD and self.field(IADD_IS_64):
                return 2
        return 2 if self.opcode in _WRITE_A_PAIR else 1

    def register(self, field: Field, *, uniform: bool = False) -> int:
        number = self.field(field)
        if not uniform or number == RZ:
            return number
        return RZ if number == _URZ_BEFORE_SM_100 and self.sm < 100 else UNIFORM + number

    @property
    def destination(self) -> int:
        """The first register that it writes, or RZ."""
        opcode = self.opcode
        if opcode in SET_PREDICATES or (opcode > _LAST_CONVERSION and opcode not in _OTHER_WRITERS):
            return RZ
        uniform = _U <= opcode < FIRST_NOT_ARITHMETIC or opcode in (LDCU, S2UR, REDUX)
        return self.register(RD, uniform=uniform)

    @property
    def constant(self) -> Constant:
        offset = self.field(LDCU_OFFSET if self.opcode == LDCU else OFFSET)
        return Constant(self.field(BANK), offset)

    @property
    def has_constant_operand(self) -> bool:
        return self.form in CONSTANT_FORMS and self.sm < 100 and bool(_TAKES_CONSTANT[self.opcode])

    @property
    def constant_index(self) -> int | None:
        """For a load from a constant bank, its index register or RZ. Otherwise None."""
        if self.opcode in (LDC, LDCU, ULDC_INDEXED):
            return self.register(RA, uniform=self.opcode != LDC)
        return RZ if self.opcode == ULDC else None

    @property
    def operands(self) -> tuple[Operand, Operand, Operand]:
        """The sources a, b and c of an arithmetic instruction, which may use fewer."""
        uniform, form = self.is_uniform, self.form
        first, last = self.register(RA, uniform=uniform), self.register(RC, uniform=uniform)
        middle: Operand
        if form == C_IMMEDIATE and self.base_opcode == MOV:
            middle = Immediate(self.signed(IMMEDIATE_64_LOW))
        elif form in IMMEDIATE_FORMS:
            middle = Immediate(self.signed(IMMEDIATE))
        elif form in CONSTANT_FORMS and self.sm < 100:
            middle = self.constant
        else:
            middle = self.register(RB, uniform=uniform or form in _UNIFORM_FORMS)
        is_swapped = form in _C_FORMS and self.base_opcode not in (MOV, SEL)
        return (first, last, middle) if is_swapped else (first, middle, last)

    @property
    def summands(self) -> tuple[Operand, ...]:
        """The sources that an address can pass through on its way to the result."""
        a, b, c = self.operands
        opcode = self.base_opcode
        if opcode in (MOV, LEA):
            return (b,)
        if opcode in (R2UR, SHFL):
            return (self.register(RA),)
        if opcode in (SEL, IADD, VIADD):
            return (a, b)
        if opcode in (IADD3, LOP3):
            return (a, b, c)
        if opcode == PRMT:
            return (a, c)
        if opcode in (IMAD, IMAD_WIDE):
            return (a, c) if b == Immediate(1) else (c,)
        return ()

    def branch_target(self, index: int) -> int:
        """The index of the instruction that this one, at `index`, branches to or calls."""
        words = self.signed(BRANCH_DISTANCE)  # From sm_90, its low byte is in the place of Rd.
        return index + 1 + (words << 8 | self.field(RD) if self.sm >= 90 else words) // 4

    @property
    def is_unconditional(self) -> bool:
        """For BRA, EXIT and RET, which have a second predicate besides the guard."""
        if self.opcode == BRA and (self.form != B_IMMEDIATE or self.field(BRANCH_MODE)):
            return False
        return not self.is_guarded and self.field(BRANCH_PREDICATE) == _PT


def decode(code: bytes | memoryview, sm: int) -> list[Instruction]:
    words = struct.iter_unpack("<QQ", code[: len(code) // SIZE * SIZE])
    return [Instruction(low | high << 64, sm) for low, high in words]


def find(
    code: bytes | memoryview, sm: int, opcodes: Iterable[int]
) -> Iterator[tuple[int, Instruction]]:
    """Decodes only those instructions, and gives the index of each."""
    every = np.frombuffer(code, "<u2", len(code) // SIZE * 8)[::8] & OPCODE.mask
    for at in among(every, table(opcodes)).nonzero()[0].tolist():
        yield at, Instruction(int.from_bytes(code[at * SIZE : (at + 1) * SIZE], "little"), sm)


def without_barrier_reset(kernel: list[Instruction]) -> list[Instruction]:
    """On sm_87 each kernel starts with a test, and a branch over code that clears the barriers."""
    if len(kernel) > 2 and kernel[1].opcode == BRA and kernel[2].opcode in CONVERGENCE:
        end = kernel[1].branch_target(1)
        if end > 2 and all(i.opcode in CONVERGENCE or i.is_uniform for i in kernel[2:end]):
            return kernel[end:]
    return kernel
