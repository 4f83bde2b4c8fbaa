"""A small interpreter that propagates constants through one function of host code.

It visits each instruction once, with what the first path to reach it knew. So a value in a trace
is one that the code can have there, not the only one. Calls are recorded and not entered.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from operator import itemgetter
from typing import NamedTuple, Protocol, Self

from linkcheck.formats.host_file import HostFile
from linkcheck.formats.region import MalformedError
from linkcheck.formats.tables import Table
from linkcheck.model.values import (
    RESULT,
    STACK,
    Symbolic,
    Value,
    add,
    is_on_stack,
    neighbours,
    new_tuple,
    truncate,
)

MAX_INSTRUCTIONS = 2_000_000  # In one function.
_SPARE_INSTRUCTIONS, _MAX_IN_ALL = 500_000, 50_000_000  # A file gets one more per byte of code.
_MAX_REMEMBERED_WORDS = 512  # Memory is copied at every branch.
_ENTRY_STACK = Symbolic(STACK)


class Call(NamedTuple):
    site: int
    target: Value
    arguments: Sequence[Value]  # Those passed in registers. Unused ones hold leftovers.

    @property
    def result(self) -> Symbolic:
        return new_tuple(Symbolic, (RESULT, self.site, 0))


class Store(NamedTuple):
    site: int
    address: Value
    value: Value


@dataclass
class Trace:
    """What a function does."""

    calls: list[Call] = field(default_factory=list)  # Tail calls too.
    loads: list[Value] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    thresholds: set[int] = field(default_factory=set)  # Constants compared with unknown values.
    visited: set[int] = field(default_factory=set)
    jump_targets: set[int] = field(default_factory=set)

    def kept(self) -> list[Value]:
        """What it stores, other than to load it again from the stack."""
        stores = self.stores
        return [s.value for s in stores if not (is_on_stack(s.address) and s.address in self.loads)]

    def escaping(self) -> list[Value]:
        return [*self.results, *self.kept()]


class Reference(Enum):
    CALL = auto()  # Or a jump.
    CALL_THROUGH = auto()  # To where the word at the address points.
    ADDRESS = auto()  # The address is computed, or loaded from.
    WORD = auto()  # Something else is done with the memory there. Only a pointer's place matters.
    FROM_TABLE = auto()  # With -mcmodel=large: an offset from the start of the GOT.
    PAGE = auto()  # AArch64's adrp, the first half of computing an address.
    SIZE = auto()  # Not an address: a constant among SIZES is put in the third argument.


# Requests for shared memory that can exceed a limit. Less fits even beside 48 KiB of static.
SIZES = range(16 << 10, 1 << 28)
SET_UP_BYTES = 96  # The code before a call in which its arguments are looked for.


class InstructionSet(Protocol):
    """The module that decodes one kind of machine code."""

    REGISTERS: int
    ARGUMENTS: tuple[int, ...]
    CLOBBERED: tuple[int, ...]  # By a call.
    RESULT: int
    STACK_POINTER: int
    RETURN_ADDRESS_BYTES: int  # That a call pushes.

    def stepper(self, file: HostFile) -> "Step": ...

    def registration_stepper(self, file: HostFile) -> "Step":
        """A faster one, for code that registers tens of thousands of kernels. It may take several
        instructions at once, and lose the zeros that are passed on the stack."""

    def references(self, file: HostFile) -> Iterable[tuple[Reference, Table, Table]]:
        """Instructions and the addresses that they refer to. A few only look like instructions."""

    def is_branch(self, file: HostFile, site: int) -> bool:
        """Whether a call among the `references` is real, and no part of another instruction."""

    def constants(self, code: bytes) -> tuple[Table, Table]:
        """The offsets of instructions that move a constant, and its value or a bound above it.
        A few only look like instructions."""

    def find_functions(self, file: HostFile, known: set[int]) -> set[int] | None:
        """Where functions start in code that has no unwind table, or None if that is not known."""

    def after_jumps(self, file: HostFile, code: range) -> Iterable[int]:
        """The instructions, other than padding, that the one before does not fall through to."""

    def slices(self, file: HostFile, block: Iterable[int]) -> Mapping[int, set[int]]:
        """For each instruction of a basic block: itself, and the earlier ones whose results reach
        it in registers. Empty where that is not known."""

    def last_constant(self, file: HostFile, site: int, argument: int) -> int | None:
        """A guess from a few bytes, without decoding: the constant that is put in an argument's
        register just before the call at `site`."""

    def straight_line_start(self, file: HostFile, code: range, limit: int) -> int | None:
        """The first instruction of `code`'s last `limit` bytes from which no call or jump
        precedes its end. Conditional jumps do not count. None if it ends inside an instruction."""


class Path:
    """The state along one path through the function, and what instructions can do to it."""

    def __init__(self, machine: "Machine", trace: Trace, bounds: range | None) -> None:
        self.registers: list[Value] = [None] * machine.isa.REGISTERS
        self.registers[machine.isa.STACK_POINTER] = _ENTRY_STACK
        self.forks: list[tuple[int, Path]] = []
        self._memory: dict[Hashable, tuple[int, Value]] = {}  # By address: size and value.
        self._has_mixed_sizes = False
        self._machine, self.trace, self._bounds = machine, trace, bounds

    def copy(self, trace: Trace) -> Self:
        other = type(self)(self._machine, trace, self._bounds)
        other.registers, other._memory = self.registers.copy(), self._memory.copy()
        other._has_mixed_sizes = self._has_mixed_sizes
        return other

    def meet(self, other: "Path") -> bool:
        """Forgets whatever `other` does not know too. Returns whether there was any."""
        before = self.registers, len(self._memory)
        pairs = zip(self.registers, other.registers, strict=True)
        self.registers = [ours if ours == theirs else None for ours, theirs in pairs]
        self._memory = {at: v for at, v in self._memory.items() if other._memory.get(at) == v}
        self._has_mixed_sizes |= other._has_mixed_sizes
        return before != (self.registers, len(self._memory))

    def load(self, address: Value, size: int) -> Value:
        if address is None:
            return None
        self.trace.loads.append(address)
        if address in self._memory:
            stored_size, value = self._memory[address]
            return truncate(value, size) if size <= stored_size else None
        return self._machine.file.load(address, size) if isinstance(address, int) else None

    def store(self, site: int, address: Value, size: int, value: Value) -> None:
        self.trace.stores.append(new_tuple(Store, (site, address, value)))
        if address is None:
            return
        memory = self._memory
        if len(memory) >= _MAX_REMEMBERED_WORDS:
            del memory[next(iter(memory))]
        if size != 8:
            self._has_mixed_sizes, value = True, truncate(value, size)
        if self._has_mixed_sizes:
            self._forget_overlaps(address, size)
        memory[address] = size, value

    def _forget_overlaps(self, address: int | Symbolic, size: int) -> None:
        memory, before = self._memory, add(address, -4)
        if before in memory and memory[before][0] > 4:
            memory[before] = 4, truncate(memory[before][1], 4)
        for covered in neighbours(address, range(4, min(size, 64), 4)) if size > 4 else ():
            memory.pop(covered, None)

    # Only a `Frame` keeps what vector registers hold.

    def load_vector(self, register: int, address: Value, size: int) -> None:
        self.load(address, 0)

    def store_vector(self, site: int, address: Value, size: int, register: int) -> None:
        self.store(site, address, size, None)

    def forget_vector(self, register: int) -> None:
        pass

    def low_half(self, register: int) -> Value:
        """The first eight bytes of a vector register."""
        return None

    def call(self, site: int, target: Value) -> None:
        call, isa = self._record_call(site, target), self._machine.isa
        for argument in call.arguments:
            if isinstance(argument, Symbolic):
                self._memory.pop(argument, None)  # The callee may write through it.
        registers = self.registers
        for register in isa.CLOBBERED:
            registers[register] = None
        known = self._machine.known_result
        result = known(target) if known else None
        registers[isa.RESULT] = call.result if result is None else result

    def jump(self, site: int, target: Value) -> int | None:
        """Where to go on, if the jump stays inside the function."""
        if self._bounds is not None and isinstance(target, int) and int(target) in self._bounds:
            self.trace.jump_targets.add(target)
            return target
        self._record_call(site, target)
        # Without bounds a tail call looks like any other jump, so it is taken as both.
        return target if self._bounds is None and isinstance(target, int) else None

    def branch(self, site: int, target: int) -> None:
        """A jump that may not be taken."""
        self.trace.jump_targets.add(target)
        if target not in self.trace.visited:
            other = self.copy(self.trace)
            if other.jump(site, target) is not None:
                self.forks.append((target, other))

    def compare(self, left: Value, right: Value) -> None:
        known = [value for value in (left, right) if isinstance(value, int)]
        if len(known) == 1:
            self.trace.thresholds.add(known[0])

    def leave(self) -> None:
        self.trace.results.append(self.registers[self._machine.isa.RESULT])

    def _record_call(self, site: int, target: Value) -> Call:
        call = new_tuple(Call, (site, target, self._machine.arguments(self.registers)))
        self.trace.calls.append(call)
        return call


Step = Callable[[Path, int], int | None]  # Executes the instruction at an address. Gives the next.


class Machine:
    def __init__(
        self, file: HostFile, isa: InstructionSet, step: Step | None = None, path: type[Path] = Path
    ) -> None:
        self.file, self.isa, self._path = file, isa, path
        self.arguments = itemgetter(*isa.ARGUMENTS)
        self.step = step or isa.stepper(file)
        code_bytes = sum(section.stop - section.start for section in file.code)
        self._budget = min(_SPARE_INSTRUCTIONS + code_bytes, _MAX_IN_ALL)
        self.known_result: Callable[[Value], Value] | None = None

    @contextmanager
    def knowing(self, result: Callable[[Value], Value]) -> Iterator[None]:
        """Within the block, `result` tells what a call to a target returns, if it can."""
        before, self.known_result = self.known_result, result
        try:
            yield
        finally:
            self.known_result = before

    def start(self, trace: Trace, bounds: range | None, arguments: Sequence[Value]) -> Path:
        path = self._path(self, trace, bounds)
        for register, value in zip(self.isa.ARGUMENTS, arguments, strict=False):
            path.registers[register] = value
        return path

    def run(
        self,
        entry: int,
        arguments: Sequence[Value] = (),
        also: Iterable[int] = (),
        bounds: range | None = None,
    ) -> Trace:
        """Runs the function at `entry`, or the part of it within `bounds`.

        Then runs, knowing nothing, from each address in `also` that was not reached: jump tables
        and exception handlers are not followed.
        """
        for _ in self.paths(trace := Trace(), entry, arguments, also, bounds):
            pass
        return trace

    def paths(
        self,
        trace: Trace,
        entry: int,
        arguments: Sequence[Value] = (),
        also: Iterable[int] = (),
        bounds: range | None = None,
    ) -> Iterator[Path]:
        """The same as `run`, a path at a time, for a caller that may not need the whole trace."""
        bounds = bounds or self.file.function_at(entry)
        pending = [(site, self._path(self, trace, bounds)) for site in also]
        pending.append((int(entry), self.start(trace, bounds, arguments)))
        step, visited = self.step, trace.visited
        end, left = bounds.stop if bounds is not None else 1 << 64, MAX_INSTRUCTIONS
        while pending:
            address: int | None
            (address, path), before = pending.pop(), left
            while address is not None and address < end and address not in visited and left:
                visited.add(address)
                address, left = step(path, address), left - 1
            pending += path.forks
            self._budget -= before - left
            if self._budget < 0:
                raise MalformedError("its host code takes more instructions to walk than the limit")
            yield path
