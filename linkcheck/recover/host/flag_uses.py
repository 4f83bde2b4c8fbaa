"""How one function reads and sets a variable that may be an "already done" flag."""

from collections.abc import Container, Iterable, Iterator
from functools import cached_property

from linkcheck.isa.flow import Block, Flow
from linkcheck.isa.machine import Call, Trace
from linkcheck.model.values import Value
from linkcheck.recover.host.flag_code import FlagCode


def any_in(flag: range, values: Iterable[Value]) -> bool:
    return any(isinstance(value, int) and int(value) in flag for value in values)


class FlagUses:
    def __init__(self, code: FlagCode, flow: Flow, flag: range, set_up: Container[int]) -> None:
        """`set_up` holds the functions that lead to set-up."""
        self._code, self._flow, self._flag, self._set_up = code, flow, flag, set_up

    def readers(self) -> Iterator[int]:
        """The blocks that may test it."""
        # An element of an array of flags has no known address, so naming the array must do.
        sites = set(self._code.references.mentions.to([self._flag.start]).sites.tolist())
        for start, block in self._flow.blocks.items():
            trace = block.trace
            if (
                self._loads(trace)
                or self._writes(trace)
                or any(map(self._changes, trace.calls))
                or not sites.isdisjoint(block.addresses)
            ):
                yield start

    def is_set(self, test: int, taken: set[int], other: set[int]) -> bool:
        """Whether the flag records that `taken` ran. A count of calls does not, nor a lock."""
        blocks = self._flow.blocks
        if any(map(self._changes, self._flow.calls(other - taken))):
            return False  # A container that grows in one of two ways.
        if self._tests_and_sets(blocks[test]):
            return True
        if len(self._flag) > 1 and self._only_counts(blocks[test].trace):
            return False
        guarded = taken - other
        if len(self._flag) == 1:  # A bool may be set on both sides, or by an atomic exchange.
            guarded = taken if self._computes(blocks[test].trace) else taken | {test}
        traces = [blocks[start].trace for start in guarded]
        if any(map(self._writes, traces)):
            return True
        is_indexed = len(self._flag) > 1 and not any(self._loads(b.trace) for b in blocks.values())
        return is_indexed and any(store.address is None for t in traces for store in t.stores)

    def is_once_call(self, call: Call) -> bool:
        """Whether it is `std::call_once` or its kin, with the flag or an element of it."""
        given = call.arguments[0]
        is_given = any_in(self._flag, [given]) or (given is None and self._may_be_indexed)
        return is_given and self._code.callee(call.target) in self._code.once

    def is_once_helper(self, call: Call) -> bool:
        """Whether the callee holds the flag, which decides if it calls what it is given."""
        callee = self._code.callee(call.target)
        body = self._code.file.function_at(callee) if callee and self._changes(call) else None
        if not body or len(self._flag) > 1:
            return False
        flow = self._code.flow(body, self._flag.start, frozenset(), is_given=False)
        return any(inner.target is None and flow.can_avoid(inner.site) for inner in flow.calls())

    @cached_property
    def _may_be_indexed(self) -> bool:
        traces = (block.trace for block in self._flow.blocks.values())
        is_whole = any(self._loads(trace) or self._writes(trace) for trace in traces)
        return len(self._flag) > 1 and not is_whole

    def _tests_and_sets(self, block: Block) -> bool:
        """As `users++ == 0`, `done.exchange(1)` and `devices.insert(device).second` do."""
        trace = block.trace
        setting = [call.site for call in trace.calls if self._changes(call)]
        if not self._computes(trace):
            setting += (store.site for store in trace.stores if any_in(self._flag, [store.address]))
        if not (setting and len(block.successors) == 2):
            return False
        slices = self._code.slices(block.addresses)
        deciding = slices.get(max(block.addresses), set())
        return any(not deciding.isdisjoint(slices.get(site, ())) for site in setting)

    def _only_counts(self, trace: Trace) -> bool:
        """Whether the block reads the variable just to change it."""
        loaded = {address for address in trace.loads if any_in(self._flag, [address])}
        return bool(loaded) and loaded <= {store.address for store in trace.stores}

    def _computes(self, trace: Trace) -> bool:
        """Whether a block gives the variable its value, and so tests the new and not the old."""
        ends_initialiser = self._code.references.imported("__cxa_guard_release")
        is_initialiser = any(self._code.callee(c.target) in ends_initialiser for c in trace.calls)
        return self._stores(trace) and (is_initialiser or not self._loads(trace))

    def _changes(self, call: Call) -> bool:
        """Whether the callee itself stores to the flag. It is given it, or is small."""
        code, given = self._code, call.arguments[0]
        if (callee := code.callee(call.target)) is None or not code.file.is_code(callee):
            return False
        if any_in(self._flag, [given]):
            return not code.is_too_large(callee) and self._stores(code.trace(callee, given))
        return code.is_small(callee) and self._stores(code.trace(callee))

    def _writes(self, trace: Trace) -> bool:
        """Or may, since it gives the address to a call that does more than unlock it."""
        given = (call for call in trace.calls if any_in(self._flag, call.arguments[:2]))
        callees = (self._code.callee(call.target) for call in given)
        unlocks = self._code.unlocks
        return self._stores(trace) or any(f not in unlocks or f in self._set_up for f in callees)

    def _loads(self, trace: Trace) -> bool:
        return any_in(self._flag, trace.loads)

    def _stores(self, trace: Trace) -> bool:
        return any_in(self._flag, (store.address for store in trace.stores))
