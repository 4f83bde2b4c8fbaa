"""Whether a kernel writes a variable or only reads it.

A taint analysis. A register that holds the upper half of a variable's address is tainted with that
variable, and the taint is followed along branches and into calls until a load or a store uses it.
Indices hardly ever mix with an upper half, so taint does not spread to other pointers.
"""

from collections.abc import Collection, Mapping
from heapq import heappop, heappush

from linkcheck.formats.cubin import Cubin, Target
from linkcheck.formats.region import MalformedError
from linkcheck.isa import sass
from linkcheck.isa.sass import Constant, Immediate, Instruction, Operand
from linkcheck.model.device import Access
from linkcheck.recover.device.uses import POINTER_BYTES, Accesses

MAX_STEPS = 2_000_000
_MAX_CALL_DEPTH = 32

_Taint = frozenset[str]  # The variables that a value may point into.
_State = dict[int, _Taint]  # By register, or by sass.SPILL plus the offset of a spill.
_Spills = dict[tuple[int, str], bool]  # By stack slot and variable: was it loaded again?
_CLEAN: _Taint = frozenset()
_UPDATES = sass.ATOMICS | sass.REDUCTIONS
_STORES = {sass.ST, sass.STG, sass.STG_256} | _UPDATES
_DIRECT_CALL = sass.B_IMMEDIATE << sass.FORM.start | sass.CALL_REL
_RA_AND_RB = sass.RA.mask | sass.RB.mask
_CHANGE_GUARDS = {*sass.SET_PREDICATES, sass.LOP3, sass.CALL_ABS, sass.CALL_REL}
_ARGUMENTS = range(4, 16)  # The registers in which the ABI passes arguments and results.


def trace_pointers(cubin: Cubin, kernel: int, reached: Collection[Target]) -> Accesses:
    """What the kernel in that section does with each variable that it was seen to access.
    `reached` has all that it refers to, directly or not."""
    holders = {h: pointees for h, pointees in cubin.pointers.items() if h in reached}
    small = {p.variable.name for p in cubin.variables.values() if p.variable.size == POINTER_BYTES}
    tracer = _Tracer(cubin, {h: _variables(to) for h, to in holders.items() if h in small})
    found = tracer.found
    try:
        tracer.run(kernel, 0, {}, depth=0)
        if tracer.calls_a_pointer:
            functions = (target for target in reached if isinstance(target, int))
            starts = [(f, at // sass.SIZE) for f in functions for at in (0, *cubin.subroutines(f))]
            found.record_one_of(tracer.run_the_rest(starts))
    except MalformedError:
        # The stores that were found stand, but nothing is known to be only read.
        return Accesses({name: how for name, how in found.items() if how is Access.WRITE})
    for holder, pointees in holders.items():
        found.record_held(holder, _variables(pointees), is_followed=holder in small)
    return found


def _variables(targets: Collection[Target]) -> _Taint:
    return frozenset(target for target in targets if isinstance(target, str))


class _Overlay:
    """What registers hold if a predicate is true, within one basic block. A guarded write leaves
    the old taint in the state, but a later instruction with the same guard sees only the new."""

    def __init__(self) -> None:
        self._written: dict[int, tuple[int, _Taint]] = {}  # By register: the guard, and the taint.

    def advance(self, state: _State, instruction: Instruction) -> _State:
        """The state as the instruction sees it."""
        if not self._written:
            return state
        guard = instruction.field(sass.GUARD)
        seen = state | {r: taint for r, (under, taint) in self._written.items() if under == guard}
        if instruction.opcode in _CHANGE_GUARDS:
            self._written.clear()
        for word in range(instruction.width):
            self._written.pop(instruction.destination + word, None)
        return seen

    def note(self, state: _State, instruction: Instruction, results: dict[int, _Taint]) -> None:
        if state and instruction.is_guarded and instruction.opcode not in _CHANGE_GUARDS:
            for word in range(instruction.width):
                if (register := instruction.destination + word) in state:
                    self._written[register] = (
                        instruction.field(sass.GUARD),
                        results.get(word, _CLEAN),
                    )


class _Tracer:
    def __init__(self, cubin: Cubin, pointees: Mapping[str, _Taint]) -> None:
        self.found, self.calls_a_pointer = Accesses(), False
        self._cubin, self._pointees = cubin, pointees
        self._code: dict[int, list[Instruction]] = {}
        self._calls: dict[tuple[int, int, object], _State] = {}
        self._steps = 0

    def run_the_rest(self, functions: Collection[tuple[int, int]]) -> list[Accesses]:
        """What each function does that only a pointer can lead to."""
        found, called = {}, {key[:2] for key in self._calls}
        for function in set(functions) - called:
            self.found, self._calls = Accesses(), {}
            returned = self.run(*function, {}, depth=1)
            self.found.record(self._taint(returned, _ARGUMENTS.start, 1), Access.UNTRACED)
            found[function] = self.found
            called |= {key[:2] for key in self._calls} - {function}
        return [accesses for function, accesses in found.items() if function not in called]

    def run(self, section: int, entry: int, arguments: _State, depth: int) -> _State:
        """What is tainted when the function returns."""
        key = section, entry, frozenset(arguments.items())
        if key not in self._calls:
            if depth > _MAX_CALL_DEPTH:
                raise MalformedError("calls nest too deeply")
            self._calls[key] = arguments  # What a recursive call sees.
            self._calls[key] = self._walk(section, entry, arguments, depth)
        return self._calls[key]

    def _walk(self, section: int, entry: int, arguments: _State, depth: int) -> _State:
        if section not in self._code:
            self._code[section] = sass.decode(self._cubin.elf.data(section), self._cubin.sm)
        code, named = self._code[section], self._cubin.relocations.get(section, {})
        blocks, pending = {entry: dict(arguments)}, [entry]
        returned: _State = {}
        spills: _Spills = {}

        def branch(target: int, state: _State) -> None:
            is_new = target not in blocks
            if (_merge(blocks.setdefault(target, {}), state) or is_new) and target not in pending:
                heappush(pending, target)

        while pending:
            start = heappop(pending)
            state, overlay = dict(blocks[start]), _Overlay()
            for index in range(max(start, 0), len(code)):
                if index != start and index in blocks:
                    branch(index, state)
                    break
                self._steps += 1
                if self._steps > MAX_STEPS:
                    raise MalformedError("the kernel is too large to follow")
                instruction, target = code[index], named.get(index * sass.SIZE)
                opcode = instruction.opcode
                seen = overlay.advance(state, instruction)
                if opcode == sass.BRA:
                    branch(instruction.branch_target(index), state)
                    if instruction.is_unconditional:
                        break
                elif opcode == sass.BRX:  # A jump table: any block may be next.
                    for after in _block_starts(code, index):
                        branch(after, state)
                elif opcode in (sass.EXIT, sass.RET):
                    if opcode == sass.RET:
                        _merge(returned, _registers(state))
                    if instruction.is_unconditional:
                        break
                elif instruction.field(sass.OPCODE_AND_FORM) == _DIRECT_CALL and target is None:
                    callee = instruction.branch_target(index)
                    after_call = self.run(section, callee, _registers(state), depth + 1)
                    state = self._return(state, after_call, instruction)
                elif opcode in (sass.CALL_ABS, sass.CALL_REL):
                    state = self._call(target, state, instruction, depth)
                elif isinstance(target, str) and instruction.constant_index is None:
                    _write(state, instruction, {instruction.width - 1: frozenset([target])})
                elif opcode in (sass.STL, sass.LDL):
                    self._spill(state, instruction, spills)
                else:
                    results = self._execute(seen, instruction)
                    _write(state, instruction, results)
                    overlay.note(state, instruction, results)
        lost = (name for (_, name), is_reloaded in spills.items() if not is_reloaded)
        self.found.record(lost, Access.UNTRACED)
        return returned

    def _call(self, callee: object, state: _State, call: Instruction, depth: int) -> _State:
        """A call that keeps to the ABI, so the saved registers come back as they were."""
        passed = _arguments(state)
        if isinstance(callee, int):
            results = self.run(callee, 0, passed, depth + 1)
        else:
            self.found.record(frozenset().union(*passed.values()), Access.UNTRACED)
            self.calls_a_pointer |= call.form != sass.B_IMMEDIATE
            results = {}
        after = {r: taint for r, taint in _registers(state).items() if r not in passed}
        return self._return(state, after | _arguments(results), call)

    @staticmethod
    def _return(before: _State, registers: _State, call: Instruction) -> _State:
        after = {key: taint for key, taint in before.items() if key >= sass.SPILL // 2} | registers
        if call.is_guarded:
            _merge(after, before)
        return after

    def _spill(self, state: _State, instruction: Instruction, spills: _Spills) -> None:
        is_fixed = instruction.register(sass.RA) == sass.STACK_POINTER
        first = sass.SPILL + instruction.signed(sass.DISPLACEMENT)
        slots = [first + 4 * word for word in range(instruction.width)]
        if instruction.opcode == sass.LDL:
            loaded = {i: state.get(s, _CLEAN) for i, s in enumerate(slots) if is_fixed}
            spills |= {(slots[i], name): True for i, taint in loaded.items() for name in taint}
            _write(state, instruction, loaded)
            return
        for word, slot in enumerate(slots):
            taint = state.get(instruction.register(sass.RB) + word, _CLEAN)
            if is_fixed:
                spills |= {(slot, name): False for name in taint if (slot, name) not in spills}
                _set(state, slot, taint, keep=instruction.is_guarded)
            else:
                self.found.record(taint, Access.UNTRACED)

    def _execute(self, state: _State, instruction: Instruction) -> dict[int, _Taint]:
        """Gives the taint of each word of its result."""
        opcode = instruction.opcode
        results: dict[int, _Taint] = {}
        if (index := instruction.constant_index) is not None:
            if index == sass.RZ:
                words = range(instruction.width)
                results = {word: self._taint(state, instruction.constant, word) for word in words}
        elif opcode < sass.FIRST_NOT_ARITHMETIC or opcode == sass.SHFL:
            if state or instruction.form in sass.CONSTANT_FORMS:
                word = instruction.width - 1
                sources = [self._taint(state, operand, word) for operand in instruction.summands]
                results = {word: _CLEAN.union(*sources)}
        elif opcode >= sass.LDG_256 and state:
            results = self._load_pointer(self._access_memory(state, instruction), instruction)
        return results

    def _load_pointer(self, holders: _Taint, load: Instruction) -> dict[int, _Taint]:
        pointees = _CLEAN.union(*(self._pointees.get(holder, _CLEAN) for holder in holders))
        if load.width == 2 and load.opcode in (sass.LD, sass.LDG):
            return {1: pointees}
        self.found.record(pointees, Access.UNTRACED)
        return {}

    def _access_memory(self, state: _State, instruction: Instruction) -> _Taint:
        """Gives the variables that it may access."""
        opcode = instruction.opcode
        is_store = opcode in _STORES
        if is_store or opcode == sass.STS:
            data = instruction.register(sass.RB)
            for word in range(instruction.width):
                self.found.record(self._taint(state, data, word), Access.UNTRACED)
        # The address is a register pair, or before sm_80 perhaps a uniform pair.
        pairs = [instruction.register(sass.RA)]
        if instruction.form == sass.B_IMMEDIATE and instruction.sm < 80:
            pairs.append(sass.UNIFORM + instruction.field(sass.URC if is_store else sass.URB))
        if is_store:
            access = Access.WRITE
        elif opcode in (sass.LD, sass.LDG, sass.LDG_256, sass.LDGSTS):
            access = Access.READ
        elif opcode in (sass.LDS, sass.STS, sass.CCTL) or not instruction.bits & _RA_AND_RB:
            return _CLEAN
        else:  # Bulk and tensor copies take their addresses in uniform registers.
            access = Access.UNTRACED
            pairs = [sass.UNIFORM + instruction.field(field) for field in (sass.URA, sass.URB)]
        accessed = _CLEAN.union(*(self._taint(state, pair, 1) for pair in pairs))
        if opcode in _UPDATES:
            self.found.record(accessed, Access.READ)
        self.found.record(accessed, access)
        return accessed

    def _taint(self, state: _State, operand: Operand, word: int) -> _Taint:
        if isinstance(operand, Constant):
            is_slot = operand.bank == sass.SLOT_BANK
            target = self._cubin.slots.get(operand.offset + 4 * word - 4) if is_slot else None
            return frozenset([target]) if isinstance(target, str) else _CLEAN
        if isinstance(operand, Immediate) or operand == sass.RZ:
            return _CLEAN
        return state.get(operand + word, _CLEAN)


def _write(state: _State, instruction: Instruction, results: dict[int, _Taint]) -> None:
    destination = instruction.destination
    if destination != sass.RZ and (state or results):
        for word in range(instruction.width):
            taint = results.get(word, _CLEAN)
            _set(state, destination + word, taint, keep=instruction.is_guarded)


def _set(state: _State, key: int, taint: _Taint, *, keep: bool) -> None:
    if keep:
        taint |= state.get(key, _CLEAN)
    if taint:
        state[key] = taint
    else:
        state.pop(key, None)


def _merge(into: _State, state: _State) -> bool:
    """Returns whether that added anything."""
    fresh = {key: taint for key, taint in state.items() if not taint <= into.get(key, _CLEAN)}
    for key, taint in fresh.items():
        into[key] = taint | into.get(key, _CLEAN)
    return bool(fresh)


def _registers(state: _State) -> _State:
    return {key: taint for key, taint in state.items() if key < sass.SPILL // 2}


def _arguments(state: _State) -> _State:
    return {register: taint for register, taint in state.items() if register in _ARGUMENTS}


def _block_starts(code: list[Instruction], start: int) -> list[int]:
    jumps = (sass.BRA, sass.BRX, sass.EXIT)
    return [i + 1 for i in range(start, len(code) - 1) if code[i].opcode in jumps]
