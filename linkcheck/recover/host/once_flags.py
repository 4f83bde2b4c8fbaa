"""Whether a variable decides if CUDA set-up is done, as an "already done" flag does."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

from linkcheck.isa.flow import Flow
from linkcheck.isa.machine import Call
from linkcheck.model.host import Fillers, Guard
from linkcheck.recover.host.flag_code import MAX_FUNCTION_BYTES, FlagCode
from linkcheck.recover.host.flag_uses import FlagUses, any_in

# Each acts on one library's kernel or variable, and lasts.
SET_UP = (
    *("cudaFuncSetAttribute", "cudaFuncSetCacheConfig", "cudaFuncSetSharedMemConfig"),
    *("cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync", "cudaGetSymbolAddress"),
    "cudaGraphAddMemcpyNodeToSymbol",
)
_FILLING = "the filling of a device variable"
# With more calls between a flag and the set-up, too many of them may be conditional to say.
_MAX_DEPTH = 5
_MAX_ONCE_DEPTH = 16  # Unoptimised, std::call_once takes ten of its own.

_Work = set[int | None]  # Callees, and the launchers, shadows and tables that are named.


class _SetUp(NamedTuple):
    """What a function leads to. The least is the best known."""

    is_untraced: bool
    depth: int
    action: str


class OnceFlags:
    def __init__(self, code: FlagCode, fillers: Fillers, api: Iterable[str] = ()) -> None:
        """Set-up is a call of `api`, or a use of one of `fillers`."""
        self._code, self._references = code, code.references
        sure, possible, users = (
            code.leading_to(same, by_tables=True)
            for same in (fillers.sure, fillers.possible, fillers.users - fillers.possible)
        )
        self._fillers = sure.keys() | possible.keys()
        self._set_up = {f: _SetUp(True, depth, _FILLING) for f, depth in possible.items()}
        actions = {name: code.leading_to(code.runtime.functions(name)) for name in api}
        actions[_FILLING] = users | sure
        for action, depths in actions.items():
            for function, depth in depths.items():
                set_up = _SetUp(False, depth, action)
                self._set_up[function] = min(set_up, self._set_up.get(function, set_up))

    def guard(self, flag: range, readers: Iterable[int] = ()) -> Guard | None:
        """`readers` may test it in place, by an instruction that `references` does not index."""
        users = self._references.mentioners([flag.start]).union(readers)
        accessors = frozenset(function for function in users if self._returns(function, flag))
        users |= self._references.callers(accessors)
        doubtful = None
        for function in sorted(users & self._set_up.keys()):
            for guard in self._guards(function, flag, accessors, seen={function}):
                if not guard.doubt:
                    return guard._replace(function=function)
                doubtful = doubtful or guard._replace(function=function)
        return doubtful

    def leading_to_set_up(self) -> list[int]:
        return [function for function, set_up in self._set_up.items() if set_up.depth]

    def kept_by(self, function: int) -> Iterator[tuple[int, int]]:
        """Each variable in which it keeps a shadow, a launcher or a user of one, with that."""
        if self._code.is_too_large(function):
            return
        trace = self._code.trace(function)
        look_ups = self._code.runtime.functions("cudaGetSymbolAddress")
        # One that reads the old value first links it into a list.
        kept = [(s.address, s.value) for s in trace.stores if s.address not in trace.loads]
        for call in trace.calls:
            if self._code.callee(call.target) in look_ups:
                kept.append((call.arguments[0], call.arguments[1]))
        for place, value in kept:
            address = self._code.resolved(place, trace)
            if isinstance(address, int) and isinstance(value, int) and value in self._set_up:
                yield int(address), int(value)

    def _returns(self, function: int, flag: range) -> bool:
        """Whether it gives the flag's address to a function that leads to set-up."""
        return (
            not self._references.callers([function]).isdisjoint(self._set_up)
            and not self._code.is_too_large(function)
            and any_in(flag, self._code.trace(function).results)
        )

    def _guards(
        self, function: int, flag: range, accessors: frozenset[int], seen: set[int]
    ) -> Iterator[Guard]:
        """In the function, or in those that it hands the flag to as their first argument.

        `seen` holds the functions entered so far. All but the first were given the flag.
        """
        if (code := self._code.file.function_at(function)) is None:
            return
        action = self._set_up[function].action
        if self._code.is_too_large(function):
            yield Guard(function, action, f"is larger than {MAX_FUNCTION_BYTES >> 10} KiB")
            return
        flow = self._code.flow(code, flag.start, accessors, is_given=len(seen) > 1)
        if not flow.blocks:
            yield Guard(function, action, "takes too many steps to follow")
        uses = FlagUses(self._code, flow, flag, self._set_up)
        for call in flow.calls():
            callee = self._code.callee(call.target)
            if uses.is_once_call(call):
                # The work is in the callee, or in a function whose address goes along.
                named = self._references.mentions.targets_from(code)
                yield from self._guarding(function, [callee, *named], _MAX_ONCE_DEPTH)
            elif uses.is_once_helper(call):
                given = (value for value in call.arguments[:2] if isinstance(value, int))
                yield from self._guarding(function, given, _MAX_DEPTH)
            elif any_in(flag, call.arguments[:1]) and callee in self._set_up and callee not in seen:
                seen.add(callee)
                yield from self._guards(callee, flag, accessors, seen)
        readers = list(uses.readers())
        is_named = flag.start in self._references.mentions.targets_from(code)
        if is_named and flow.blocks and not readers:
            yield Guard(function, action, "uses it behind a jump table or an exception")
        work_of = cache(partial(self._work, flow))  # Each side is asked about several times.
        for start in readers:
            if (choice := _decision(flow, start)) is not None:
                sides = [flow.reachable(to, choice) for to in flow.blocks[choice].successors]
                for taken, other in (sides, sides[::-1]):
                    if uses.is_set(start, taken, other) and not self._gives_up(flow, taken, other):
                        both = work_of(frozenset(taken)), work_of(frozenset(other))
                        work = self._guarded_work(flow, code, taken, *both)
                        work |= self._own_look_ups(flow, flag, taken, other)
                        yield from self._guarding(function, work, _MAX_DEPTH)

    def _guarded_work(
        self, flow: Flow, code: range, taken: Collection[int], work: _Work, instead: _Work
    ) -> _Work:
        """By callee and not by block, because the compiler may copy common code into both sides."""
        if not self._fillers.isdisjoint(instead - work):
            return set()
        if not self._code.graph_builders.isdisjoint(work - instead):
            # A node's kernel may have been filled in before the test.
            work = work.union(self._references.mentions.targets_from(code))
        # Both sides may name a shadow, and only one of them give it to an upload.
        own_calls = (c for c in flow.calls(taken) if self._code.callee(c.target) not in instead)
        given = {c.arguments[0] for c in own_calls if not self._code.file.is_code(c.arguments[0])}
        return (work - instead) | (self._fillers & given)

    def _own_look_ups(self, flow: Flow, flag: range, taken: set[int], other: set[int]) -> _Work:
        """Even if the other side looks up an address too, one more is set-up, and so is one that is
        kept for later."""

        def look_ups(blocks: set[int]) -> int:
            callees = (self._code.callee(call.target) for call in flow.calls(blocks))
            return sum(callee in self._code.look_ups for callee in callees)

        guarded = taken - other
        stored = (store.address for start in guarded for store in flow.blocks[start].trace.stores)
        is_kept = any(isinstance(address, int) and int(address) not in flag for address in stored)
        is_own = look_ups(taken) > look_ups(other) or (is_kept and look_ups(guarded))
        return self._work(flow, guarded) if is_own else set()

    def _guarding(self, function: int, work: Iterable[int | None], limit: int) -> Iterator[Guard]:
        reached = sorted(self._set_up[callee] for callee in work if callee in self._set_up)
        for is_untraced, depth, action in reached:
            if is_untraced:
                yield Guard(function, action, "launches a kernel whose stores were not traced")
            elif depth > limit:
                yield Guard(function, action, f"is more than {limit} calls from the set-up")
            else:
                yield Guard(function, action)

    def _gives_up(self, flow: Flow, taken: set[int], other: set[int]) -> bool:
        """A side that skips the launch too says "failed" or "unsupported", and not "done"."""
        this, that = (
            {self._code.callee(call.target) for call in flow.calls(side)} for side in (taken, other)
        )
        launches = self._code.runtime.leading_to_launch
        return (
            not this.isdisjoint(launches)
            and that.isdisjoint(launches)
            and None not in that  # A pointer may lead to a launch.
            and self._fillers.isdisjoint(self._work(flow, taken))
            and this.isdisjoint(self._code.before_a_filling)
        )

    def _work(self, flow: Flow, blocks: Collection[int]) -> _Work:
        """What the blocks call, and the launchers, functions and tables that they name."""
        calls: list[Call] = list(flow.calls(blocks))
        passed = (argument for call in calls for argument in call.arguments[:2])
        stored = (store.value for start in blocks for store in flow.blocks[start].trace.stores)
        named = {value for value in (*passed, *stored) if isinstance(value, int)}
        sites = set[int]().union(*(flow.blocks[start].addresses for start in blocks))
        named |= self._references.mentions.targets_at(sites)
        # To ask about a kernel gives the same answer for each source file's copy of it.
        asked = {value for value in named & self._set_up.keys() if self._is_asked(value, calls)}
        return {self._code.callee(call.target) for call in calls} | (named - asked)

    def _is_asked(self, launcher: int, calls: Iterable[Call]) -> bool:
        """Whether it goes to a query, and to no other call."""
        given = [call for call in calls if launcher in call.arguments]
        asks, callee = self._code.inquiries.only_asks, self._code.callee
        return bool(given) and all(asks(callee(c.target), launcher, c.arguments) for c in given)


def _decision(flow: Flow, start: int) -> int | None:
    """The branch that follows a read. One that only tries again, as a spin lock does, is none."""
    choice = flow.next_choice(start)
    if choice is None or any(
        flow.next_choice(to) == choice for to in flow.blocks[choice].successors
    ):
        return None
    return choice
