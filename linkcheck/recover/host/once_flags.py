"""Whether a variable decides if CUDA set-up is done, as an "already done" flag does."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from linkcheck.isa.flow import Block, Flow
from linkcheck.isa.machine import Call, Trace
from linkcheck.model.host import Fillers, Guard
from linkcheck.model.values import Value
from linkcheck.recover.host.flag_code import MAX_FUNCTION_BYTES, FlagCode

# Each acts on one library's kernel or variable, and lasts.
SET_UP = (
    *("cudaFuncSetAttribute", "cudaFuncSetCacheConfig", "cudaFuncSetSharedMemConfig"),
    *("cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync", "cudaGetSymbolAddress"),
)
_FILLING = "a kernel that fills private state"
# With more calls between a flag and the set-up, too many of them may be conditional to say.
_MAX_DEPTH = 5
_MAX_ONCE_DEPTH = 16  # Unoptimised, std::call_once takes ten of its own.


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
        for address, value in kept:
            if isinstance(address, int) and isinstance(value, int) and value in self._set_up:
                yield int(address), int(value)

    def _returns(self, function: int, flag: range) -> bool:
        """Whether it gives the flag's address to a function that leads to set-up."""
        return (
            not self._references.callers([function]).isdisjoint(self._set_up)
            and not self._code.is_too_large(function)
            and _any_in(flag, self._code.trace(function).results)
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
        for call in flow.calls():
            if not _any_in(flag, call.arguments[:1]):
                continue
            if (callee := self._code.callee(call.target)) in self._code.once:
                # The work is in the callee, or in a function whose address goes along.
                named = self._references.mentions.targets_from(code)
                yield from self._guarding(function, [callee, *named], _MAX_ONCE_DEPTH)
            elif callee in self._set_up and callee not in seen:
                seen.add(callee)
                yield from self._guards(callee, flag, accessors, seen)
        readers = list(self._readers(flow, flag))
        is_named = flag.start in self._references.mentions.targets_from(code)
        if is_named and flow.blocks and not readers:
            yield Guard(function, action, "uses it behind a jump table or an exception")
        for start in readers:
            if (choice := _decision(flow, start)) is not None:
                sides = [flow.reachable(to, choice) for to in flow.blocks[choice].successors]
                for taken, other in (sides, sides[::-1]):
                    is_set = self._is_set(flow, flag, start, taken, other)
                    if is_set and not self._gives_up(flow, taken, other):
                        # By callee, because the compiler may copy common code into both sides.
                        work, instead = self._work(flow, taken), self._work(flow, other)
                        if not self._code.graph_builders.isdisjoint(work - instead):
                            # A node's kernel may have been filled in before the test.
                            work.update(self._references.mentions.targets_from(code))
                        if self._fillers.isdisjoint(instead - work):
                            yield from self._guarding(function, work - instead, _MAX_DEPTH)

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
        )

    def _readers(self, flow: Flow, flag: range) -> Iterator[int]:
        # An element of an array of flags has no known address, so naming the array must do.
        sites = set(self._references.mentions.to([flag.start]).sites.tolist())
        for start, block in flow.blocks.items():
            trace = block.trace
            if (
                _any_in(flag, trace.loads)
                or self._writes(trace, flag)
                or not sites.isdisjoint(block.addresses)
            ):
                yield start

    def _is_set(self, flow: Flow, flag: range, test: int, taken: set[int], other: set[int]) -> bool:
        """Whether the flag records that `taken` ran. A counter of calls does not, nor a lock."""
        if self._hands_over(flow, flag, other - taken):
            return False  # A container that grows in one of two ways.
        if self._tests_and_sets(flow.blocks[test], flag):
            return True
        guarded = taken - other
        if len(flag) == 1:  # A bool may be set on both sides, or by an atomic exchange.
            guarded = taken if self._computes(flow, flag, test) else taken | {test}
        traces = [flow.blocks[start].trace for start in guarded]
        if any(self._writes(trace, flag) for trace in traces):
            return True
        is_indexed = len(flag) > 1 and not any(
            _any_in(flag, b.trace.loads) for b in flow.blocks.values()
        )
        return is_indexed and any(store.address is None for t in traces for store in t.stores)

    def _hands_over(self, flow: Flow, flag: range, blocks: Collection[int]) -> bool:
        calls = (call for call in flow.calls(blocks) if call.arguments[0] == flag.start)
        return any(self._changes(call, flag) for call in calls)

    def _changes(self, call: Call, flag: range) -> bool:
        """Whether the callee is given the flag, and itself stores to it."""
        callee, given = self._code.callee(call.target), call.arguments[0]
        if not (callee and _any_in(flag, [given]) and self._code.file.is_code(callee)):
            return False
        stores = () if self._code.is_too_large(callee) else self._code.trace(callee, given).stores
        return _any_in(flag, (store.address for store in stores))

    def _tests_and_sets(self, block: Block, flag: range) -> bool:
        """As `users++ == 0`, `done.exchange(1)` and `devices.insert(device).second` do."""
        trace = block.trace
        setting = [call.site for call in trace.calls if self._changes(call, flag)]
        if _any_in(flag, trace.loads):
            setting += (store.site for store in trace.stores if _any_in(flag, [store.address]))
        if not (setting and len(block.successors) == 2):
            return False
        slices = self._code.slices(block.addresses)
        deciding = slices.get(max(block.addresses), set())
        return any(not deciding.isdisjoint(slices.get(site, ())) for site in setting)

    def _computes(self, flow: Flow, flag: range, block: int) -> bool:
        """Whether the block gives the variable its value, and so tests the new and not the old."""
        trace = flow.blocks[block].trace
        ends_initialiser = self._references.imported("__cxa_guard_release")
        return _any_in(flag, (store.address for store in trace.stores)) and not (
            _any_in(flag, trace.loads) and self._work(flow, [block]).isdisjoint(ends_initialiser)
        )

    def _writes(self, trace: Trace, flag: range) -> bool:
        if _any_in(flag, (store.address for store in trace.stores)):
            return True
        given = (call for call in trace.calls if _any_in(flag, call.arguments[:2]))
        callees = (self._code.callee(call.target) for call in given)
        return any(f not in self._code.unlocks or f in self._set_up for f in callees)

    def _work(self, flow: Flow, blocks: Collection[int]) -> set[int | None]:
        """What the blocks call, and the launchers, functions and tables that they name."""
        calls: list[Call] = list(flow.calls(blocks))
        passed = (argument for call in calls for argument in call.arguments[:2])
        stored = (store.value for start in blocks for store in flow.blocks[start].trace.stores)
        named = {value for value in (*passed, *stored) if isinstance(value, int)}
        sites = set[int]().union(*(flow.blocks[start].addresses for start in blocks))
        named |= self._references.mentions.targets_at(sites)
        return {self._code.callee(call.target) for call in calls} | named


def _decision(flow: Flow, start: int) -> int | None:
    """The branch that follows a read. One that only tries again, as a spin lock does, is none."""
    choice = flow.next_choice(start)
    if choice is None or any(
        flow.next_choice(to) == choice for to in flow.blocks[choice].successors
    ):
        return None
    return choice


def _any_in(flag: range, values: Iterable[Value]) -> bool:
    return any(isinstance(value, int) and int(value) in flag for value in values)
