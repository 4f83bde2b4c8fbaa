"""AArch64. Instructions that move or add addresses are executed; any other makes what it writes
unknown."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial

import numpy as np

from linkcheck.formats.host_file import HostFile
from linkcheck.formats.tables import Table
from linkcheck.isa.machine import SET_UP_BYTES, SIZES, Path, Reference, Step
from linkcheck.model.values import MASK, Value, add, subtract, truncate

REGISTERS = 32
RESULT, _X19, _X28, _LINK_REGISTER, STACK_POINTER = 0, 19, 28, 30, 31
_XZR = 31  # Zero, except as a base or in an addition, where this number is the stack pointer.
ARGUMENTS: tuple[int, ...] = tuple(range(8))
CLOBBERED: tuple[int, ...] = (*range(_X19), _LINK_REGISTER)
RETURN_ADDRESS_BYTES = 0

_PAGE, _NO_PAGE = 4096, -1
_WINDOW = 1024  # Bytes of code that are read at once.
_MAX_ADRP_DISTANCE = 256  # Bytes from an adrp to its use, in a register that calls overwrite.

# A word is an X if `word & _X_MASK == _X`. The names, and those of fields, are the Arm manual's.
_RN, _RT2, _RM = 5, 10, 16  # Where the five bits of each register start. Rd and Rt start at 0.
_B_OR_BL, _B_OR_BL_MASK = 0x14000000, 0x7C000000
_BR_BLR_RET, _BR_BLR_RET_MASK = 0xD6000000, 0xFE000000
_B_MASK, _BLR_BIT, _NOP = 0xFC000000, 0x00200000, 0xD503201F
_B_COND, _B_COND_MASK = 0x54000000, 0xFF000000
_CBZ, _TBZ, _CBZ_TBZ_MASK = 0x34000000, 0x36000000, 0x7E000000  # And cbnz, tbnz.
_BRK, _BRK_MASK, _MRS, _MRS_MASK = 0xD4200000, 0xFFE00000, 0xD5300000, 0xFFF00000
_ADR, _ADRP, _ADR_MASK = 0x10000000, 0x90000000, 0x9F000000
_ADD_IMM12, _LDR_IMM12, _IMM12_MASK = 0x91000000, 0xF9400000, 0xFFC00000  # The 64-bit forms.
_MOV, _MOV_MASK, _MOV_64, _MOV_64_MASK = 0x2A0003E0, 0x7F20FFE0, 0xAA0003E0, 0xFFE0FFE0
_MOV_TO_W2, _MOV_TO_W2_MASK = 0x12000002, 0x1F00001F  # Of an immediate. Matches some others too.
_MOVZ_MOVK, _MOVZ_MOVK_MASK = 0x52800000, 0x5FC00000  # Within the low 32 bits.
_MOV_BITMASK, _MOV_BITMASK_MASK = 0x320003E0, 0x7F8003E0
_MOVZ_OR_K, _MOVZ_OR_K_MASK = 0x52800000, 0x5F80001F  # The mask includes the register.
_ADD_SUB, _ADD_SUB_MASK = 0x0B000000, 0x1F20FC00  # Of registers, with no shift.
_ADD_SUB_SP, _ADD_SUB_SP_MASK = 0x0B206000, 0x3FE0FC00
_CCMP, _CCMP_MASK = 0x1A400000, 0x1FE00000
_FCVT, _FCVT_MASK, _UMOV, _UMOV_MASK = 0x1E200000, 0x5F20FC00, 0x0E002C00, 0xBFE0EC00  # And smov.
_FMOV_X_D, _UMOV_X_D0, _TWO_REGISTERS_MASK = 0x9E660000, 0x4E083C00, 0xFFFFFC00
_LDP_STP, _LDR_STR, _LOAD_STORE_MASK = 0x28000000, 0x38000000, 0x3A000000
_LDR_LITERAL, _LDR_LITERAL_MASK = 0x18000000, 0x3B000000
_STP_ZEROS, _STP_ZEROS_MASK = 0xA9007FFF, 0xFFC07FFF  # stp xzr, xzr, [sp, #n]
_STR_ZERO, _STR_ZERO_MASK = 0xF90003FF, 0xFFC003FF  # str xzr, [sp, #n]
_FCVT_TO_VECTOR = (2, 3, 7)  # scvtf, ucvtf, and fmov from a general register.
# Classes of instructions with an immediate.
_ADD_SUB_IMMEDIATE, _LOGICAL, _MOVE_WIDE, _BITFIELD = 2, 4, 5, 6
_MOVN, _ORR, _MOVK, _BR, _BLR = 0, 1, 3, 0, 1  # Values of `opc`, each within its class.
_SBFM, _BFM = 0, 1


def stepper(file: HostFile) -> Step:
    words = _word_reader(file)
    return lambda path, address: _step(
        path, address, words(address & -_WINDOW)[address % _WINDOW >> 2]
    )


def registration_stepper(file: HostFile) -> Step:
    words = _word_reader(file)

    def step(path: Path, address: int) -> int | None:
        registers = path.registers
        for word in words(address & -_WINDOW)[address % _WINDOW >> 2 :]:
            if word & _MOV_64_MASK == _MOV_64 and word & 31 != _XZR:
                registers[word & 31] = _get(path, word >> _RM & 31)
            elif word >> 25 & 0xE == 0b1000:  # As in `_step`.
                _immediate(path, word, address)
            elif word & _STP_ZEROS_MASK != _STP_ZEROS and word & _STR_ZERO_MASK != _STR_ZERO:
                return _step(path, address, word)
            address += 4
        return address

    return step


def _word_reader(file: HostFile) -> Callable[[int], memoryview]:
    @lru_cache(16)
    def words(start: int) -> memoryview:
        # A segment may begin inside the window.
        skip = next((n for n in range(0, _WINDOW, 4) if file.peek(start + n, 4)), 0)
        data = bytes(skip) + file.peek(start + skip, _WINDOW - skip)
        return memoryview(data.ljust(_WINDOW, b"\0")).cast("I")

    return words


def _step(path: Path, address: int, word: int) -> int | None:
    group = word >> 25 & 0xF  # The top level of the encoding.
    if group in (0b1000, 0b1001):
        _immediate(path, word, address)
    elif group in (0b1010, 0b1011):
        return _branch(path, word, address)
    elif group & 0b0101 == 0b0100:
        _memory(path, word, address)
    elif group & 0b0111 == 0b0101:
        _arithmetic(path, word)
    elif group & 0b0111 == 0b0111:  # Floating point and SIMD. A few write a general register.
        converts = word & _FCVT_MASK == _FCVT and word >> 16 & 7 not in _FCVT_TO_VECTOR
        if word & _TWO_REGISTERS_MASK in (_FMOV_X_D, _UMOV_X_D0):
            _set(path, word & 31, path.low_half(word >> _RN & 31))
        elif converts or word & _UMOV_MASK == _UMOV:
            _set(path, word & 31, None)
        else:
            path.forget_vector(word & 31)
    elif group == 0:
        return None  # Undefined, or not in the file.
    return address + 4


def _signed(value: int, bits: int) -> int:
    value &= (1 << bits) - 1
    return value - (value >> bits - 1 << bits)


def _get(path: Path, register: int) -> Value:
    return 0 if register == _XZR else path.registers[register]


def _set(path: Path, register: int, value: Value) -> None:
    if register != _XZR:
        path.registers[register] = value


def _immediate(path: Path, word: int, address: int) -> None:
    kind, opc = word >> 23 & 7, word >> 29 & 3
    destination, source, size = word & 31, word >> _RN & 31, 8 if word >> 31 else 4
    value: Value = None
    if kind < _ADD_SUB_IMMEDIATE:  # adr, adrp
        offset = _signed(word >> 5, 19) << 2 | opc
        value = (address & -_PAGE) + offset * _PAGE if word >> 31 else address + offset
        _set(path, destination, value & MASK)
        return
    if kind == _ADD_SUB_IMMEDIATE:  # `opc` has a bit for "subtract" and one for "set flags".
        amount = (word >> 10 & 0xFFF) << (12 if word >> 22 & 1 else 0)
        value = add(path.registers[source], -amount if opc & 2 else amount)
        if not opc & 1:
            path.registers[destination] = truncate(value, size)
            return
        if destination == _XZR:
            path.compare(path.registers[source], amount)
    elif kind == _LOGICAL and opc == _ORR and source == _XZR:  # mov of a repeating pattern
        value = _bitmask(word)
    elif kind == _MOVE_WIDE:
        shift, old = 16 * (word >> 21 & 3), _get(path, destination)
        value = (word >> 5 & 0xFFFF) << shift
        if opc == _MOVN:
            value = ~value & MASK
        elif opc == _MOVK:
            value = old & ~(0xFFFF << shift) | value if isinstance(old, int) else None
    elif kind == _BITFIELD:
        value = _bitfield(word, _get(path, source), _get(path, destination) if opc == _BFM else 0)
    _set(path, destination, truncate(value, size))


def _bitfield(word: int, source: Value, rest: Value) -> Value:
    """A shift, an extension or an insertion. A negative number is not followed."""
    if not (isinstance(source, int) and isinstance(rest, int)):
        return None
    immr, imms, bits = word >> 16 & 63, word >> 10 & 63, 64 if word >> 31 else 32
    if word >> 29 & 3 == _SBFM and source >> imms & 1:
        return None
    low, to = (immr, 0) if imms >= immr else (0, (bits - immr) % bits)
    mask = (1 << imms + 1 - low) - 1
    return (rest & ~(mask << to) | (source >> low & mask) << to) & MASK


def _bitmask(word: int) -> int | None:
    rotation, ones = word >> 16 & 63, word >> 10 & 63
    width = 1 << (word >> 16 & 64 | ~ones & 63).bit_length() >> 1
    if width < 2:
        return None
    element, rotation = (2 << ones % width) - 1, rotation % width
    element = (element >> rotation | element << width - rotation) & (1 << width) - 1
    return sum(element << shift for shift in range(0, 64, width))


def _arithmetic(path: Path, word: int) -> None:
    destination, first, size = word & 31, word >> _RN & 31, 8 if word >> 31 else 4
    second, combine = _get(path, word >> _RM & 31), subtract if word >> 30 & 1 else add
    value: Value = None
    if word & _MOV_MASK == _MOV:
        value = second
    elif word & _ADD_SUB_MASK == _ADD_SUB:
        value = combine(_get(path, first), second)
        if destination == _XZR:
            path.compare(_get(path, first), second)
    elif word & _ADD_SUB_SP_MASK == _ADD_SUB_SP:
        path.registers[destination] = truncate(combine(path.registers[first], second), size)
        return
    elif word & _CCMP_MASK == _CCMP:  # It writes only flags.
        return
    _set(path, destination, truncate(value, size))


def _branch(path: Path, word: int, address: int) -> int | None:
    if word & _B_OR_BL_MASK == _B_OR_BL:
        target = address + 4 * _signed(word, 26)
        if not word >> 31:
            return path.jump(address, target)
        path.call(address, target)
    elif word & _B_COND_MASK == _B_COND or word & _CBZ_TBZ_MASK == _CBZ:
        path.branch(address, address + 4 * _signed(word >> 5, 19))
    elif word & _CBZ_TBZ_MASK == _TBZ:
        path.branch(address, address + 4 * _signed(word >> 5, 14))
    elif word & _BR_BLR_RET_MASK == _BR_BLR_RET:
        opc, register = word >> 21 & 3, _get(path, word >> _RN & 31)
        if opc == _BR:
            return path.jump(address, register)
        if opc != _BLR:
            path.leave()
            return None
        path.call(address, register)
    elif word & _BRK_MASK == _BRK:
        return None
    elif word & _MRS_MASK == _MRS:
        _set(path, word & 31, None)
    return address + 4


def _memory(path: Path, word: int, address: int) -> None:
    is_vector, first, base = bool(word >> 26 & 1), word & 31, word >> _RN & 31
    is_load, scale, is_signed = bool(word >> 22 & 1), word >> 30, False
    offset: Value
    if word & _LOAD_STORE_MASK == _LDP_STP:
        size = 4 << scale if is_vector else 4 << (scale >> 1)
        registers, offset = [first, word >> _RT2 & 31], _signed(word >> 15, 7) * size
        indexing, is_signed = word >> 23 & 3, scale == 1
    elif word & _LOAD_STORE_MASK == _LDR_STR:
        if word >> 23 & 1 and is_vector:
            scale = 4
        elif word >> 23 & 1:
            if scale == 3:
                return  # prfm
            is_load = is_signed = True
        size, registers, indexing = 1 << scale, [first], 0
        if word >> 24 & 1:  # An unsigned, scaled offset.
            offset = (word >> 10 & 0xFFF) * size
        elif not word >> 21 & 1:  # A signed offset.
            offset, indexing = _signed(word >> 12, 9), word >> 10 & 3
        elif word >> 10 & 3 == 2:  # A register offset, known if neither extended nor scaled.
            offset = _get(path, word >> _RM & 31) if word >> 12 & 0xF == 6 else None
        else:  # An atomic update.
            path.store(address, path.registers[base], size, None)
            _set(path, first, None)
            return
    else:  # Literal, exclusive and structure forms.
        is_literal = word & _LDR_LITERAL_MASK == _LDR_LITERAL
        if is_vector:
            path.forget_vector(first)
        elif is_load or is_literal:
            source = address + 4 * _signed(word >> 5, 19) if is_literal and scale < 2 else None
            _set(path, first, path.load(source, 4 << scale))
        return

    moved = add(path.registers[base], offset)
    place = path.registers[base] if indexing == 1 else moved  # 1 is post-index, 3 pre-index.
    for register in registers:
        if is_vector and is_load:
            path.load_vector(register, place, size)
        elif is_vector:
            path.store_vector(address, place, size, register)
        elif not is_load:
            path.store(address, place, size, _get(path, register))
        else:
            value = path.load(place, size)
            is_negative = is_signed and (not isinstance(value, int) or value >> 8 * size - 1)
            _set(path, register, None if is_negative else value)
        place = add(place, size)
    if indexing & 1:
        path.registers[base] = moved


def after_jumps(file: HostFile, code: range) -> Iterator[int]:
    has_ended = False
    for start, chunk in file.chunks(code):
        for index, word in enumerate(np.frombuffer(chunk, "<u4", len(chunk) // 4).tolist()):
            if word != _NOP:
                if has_ended:
                    yield start + 4 * index
                is_br_or_ret = word & (_BR_BLR_RET_MASK | _BLR_BIT) == _BR_BLR_RET
                has_ended = is_br_or_ret or word & _B_MASK == _B_OR_BL


def slices(file: HostFile, block: Iterable[int]) -> Mapping[int, set[int]]:
    return {}  # The decoder does not say which registers an instruction reads.


def last_constant(file: HostFile, site: int, argument: int) -> int | None:
    data, value = file.peek(site - SET_UP_BYTES, SET_UP_BYTES), None
    for word in memoryview(data[: len(data) & ~3]).cast("I"):
        if word & _MOVZ_OR_K_MASK == _MOVZ_OR_K | argument:
            part = (word >> 5 & 0xFFFF) << 16 * (word >> 21 & 3)
            value = part | (value or 0 if word >> 29 & 3 == _MOVK else 0)
        elif word & _MOV_BITMASK_MASK == _MOV_BITMASK and word & 31 == argument:
            value = (_bitmask(word) or 0) & (MASK if word >> 31 else 0xFFFFFFFF)
    return value


def straight_line_start(file: HostFile, code: range, limit: int) -> int | None:
    start = max(code.start, code.stop - limit)
    data = file.peek(start, code.stop - start)
    words = np.frombuffer(data, "<u4", len(data) // 4)
    is_end = (words & _B_OR_BL_MASK == _B_OR_BL) | (words & _BR_BLR_RET_MASK == _BR_BLR_RET)
    ends = np.flatnonzero(is_end)
    return start + 4 * (int(ends[-1]) + 1) if len(ends) else start


def is_branch(file: HostFile, site: int) -> bool:
    return True  # Instructions are aligned, so none lies within another.


def constants(code: bytes) -> tuple[Table, Table]:
    select = partial(_select, np.frombuffer(code, "<u4", len(code) // 4), 0)
    halves, words = select(_MOVZ_MOVK_MASK, _MOVZ_MOVK)
    # Another instruction may set the bits below this one's.
    bounds = ((words >> 5 & 0xFFFF) + 1 << 16 * (words >> 21 & 1)) - 1
    patterns, words = select(_MOV_BITMASK_MASK, _MOV_BITMASK)
    values = np.array([(_bitmask(word) or 0) & 0xFFFFFFFF for word in words.tolist()], np.int64)
    return np.concatenate([halves, patterns]), np.concatenate([bounds, values])


def find_functions(file: HostFile, known: set[int]) -> None:
    return None


def references(file: HostFile) -> Iterator[tuple[Reference, Table, Table]]:
    starts = np.append(0, file.function_starts)
    for section in file.code:
        # A column for each write to a register: the register, the site, and adrp's page if any.
        writes = np.stack([np.arange(32), np.zeros(32, np.int64), np.full(32, _NO_PAGE)])
        for start, chunk in file.chunks(section):
            select = partial(_select, np.frombuffer(chunk, "<u4", len(chunk) // 4), start)
            sites, words = select(_B_OR_BL_MASK, _B_OR_BL)
            yield Reference.CALL, sites, sites + (words << 38 >> 36)  # 4 times the signed imm26.
            sites, words = select(_ADR_MASK, _ADR)
            yield Reference.ADDRESS, sites, sites + _adr_offsets(words)
            yield Reference.PAGE, sites, sites + _adr_offsets(words) & -_PAGE
            sites, words = select(_MOV_TO_W2_MASK, _MOV_TO_W2)
            values = (words >> 5 & 0xFFFF) << 16 * (words >> 21 & 3)
            is_size = (words >> 29 & 3 != _MOVN) & (values >= SIZES.start) & (values < SIZES.stop)
            yield Reference.SIZE, sites[is_size], values[is_size]

            sites, words = select(_ADR_MASK, _ADRP)
            pages = (sites & -_PAGE) + _adr_offsets(words) * _PAGE
            yield Reference.PAGE, sites, pages
            uses, found = np.hstack([select(_IMM12_MASK, p) for p in (_ADD_IMM12, _LDR_IMM12)])
            overwrites = found & 31 == found >> _RN & 31
            lost = np.stack([found & 31, uses, np.full_like(uses, _NO_PAGE)])[:, overwrites]
            writes = np.concatenate([writes, np.stack([words & 31, sites, pages]), lost], axis=1)
            writes = writes[:, np.argsort(writes[0] << 56 | writes[1])]
            keys = writes[0] << 56 | writes[1]

            # An add or a load completes the last adrp to its base, if that can still hold.
            base, origin, page = writes[:, keys.searchsorted((found >> _RN & 31) << 56 | uses) - 1]
            is_near = (uses - origin <= _MAX_ADRP_DISTANCE) | ((base >= _X19) & (base <= _X28))
            is_pair = (page != _NO_PAGE) & is_near
            uses, found, origin, page = (column[is_pair] for column in (uses, found, origin, page))
            is_pair = origin >= starts[starts.searchsorted(uses, "right") - 1]
            scale = np.where(found & _IMM12_MASK == _LDR_IMM12, 8, 1)
            targets = page + (found >> 10 & 0xFFF) * scale
            yield Reference.ADDRESS, uses[is_pair], targets[is_pair]
            writes = writes[:, keys.searchsorted(np.arange(1, 33) << 56) - 1]


def _select(words: Table, start: int, mask: int, pattern: int) -> tuple[Table, Table]:
    at = np.flatnonzero(words & mask == pattern)
    return start + 4 * at, words[at].astype(np.int64)


def _adr_offsets(words: Table) -> Table:
    return np.asarray((words << 40 >> 45 << 2) | (words >> 29 & 3))  # The signed immhi, and immlo.
