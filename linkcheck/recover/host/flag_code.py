"""What the search for "already done" flags knows of a file's functions.

Many flags and many source files meet in the same few functions, so each is interpreted once.
"""

from collections.abc import Callable, Collection, Mapping
from functools import cache, cached_property, lru_cache

from linkcheck.isa.flow import Flow
from linkcheck.isa.machine import Machine, Trace
from linkcheck.model.values import RESULT, Symbolic, Value, add
from linkcheck.recover.host.kernel_queries import Inquiries
from linkcheck.recover.host.references import References
from linkcheck.recover.host.runtime import CONFIGURE_LAUNCH, Runtime
from linkcheck.recover.host.thread_variables import with_thread_variables

MAX_FUNCTION_BYTES = 64 << 10
_UNLOCK = ("pthread_mutex_unlock", "pthread_rwlock_unlock", "pthread_spin_unlock")
_WRAPPER_DEPTH = 2  # The C++ library's functions around one of pthread's.
_KEPT_FLOWS = 64
_MAX_HELPER_BYTES = 512
_MAX_TABLE_BYTES = 4096


class FlagCode:
    def __init__(self, machine: Machine, references: References, runtime: Runtime) -> None:
        self.file, self.references, self.runtime = machine.file, references, runtime
        self._machine = with_thread_variables(machine, references)
        self.inquiries = Inquiries(machine, references, runtime)
        self.callee: Callable[[Value], int | None] = cache(references.callee)
        self.trace: Callable[..., Trace] = cache(self._trace)
        self.variables_of_helper: Callable[[int], set[int]] = cache(self._variables_of_helper)
        self._cached_flow = lru_cache(_KEPT_FLOWS)(self._flow)

    @cached_property
    def once(self) -> Collection[int]:
        return self.leading_to(self.references.imported("pthread_once"), _WRAPPER_DEPTH)

    @cached_property
    def unlocks(self) -> Collection[int]:
        functions = [function for name in _UNLOCK for function in self.references.imported(name)]
        return self.leading_to(functions, _WRAPPER_DEPTH)

    @cached_property
    def look_ups(self) -> Collection[int]:
        return self.leading_to(self.runtime.functions("cudaGetSymbolAddress"), _WRAPPER_DEPTH)

    @cached_property
    def before_a_filling(self) -> Collection[int]:
        """After a look-up, or a graph's copy node, a launch may be what writes the variable."""
        nodes = self.runtime.functions("cudaGraphAddMemcpyNodeToSymbol")
        return {*self.look_ups, *self.leading_to(nodes, _WRAPPER_DEPTH)}

    @cached_property
    def graph_builders(self) -> set[int]:
        return self.runtime.functions("cudaGraphAddKernelNode", "cudaGraphAddNode")

    @cached_property
    def stubs(self) -> set[int]:
        """nvcc's own functions that pass a launch on. There are thousands, and none has a flag."""
        pop, push = map(self.runtime.functions, ("__cudaPopCallConfiguration", CONFIGURE_LAUNCH))
        return self.references.callers(pop) - self.references.callers(push) if push else set()

    @cached_property
    def start_up(self) -> set[int]:
        """The initializers, and what they call: unoptimised, one only calls the real one."""
        initializers = set(self.file.initializers())
        return initializers.union(*map(self.references.callees, initializers))

    def leading_to(
        self, targets: Collection[int], limit: int | None = None, *, by_tables: bool = False
    ) -> dict[int, int]:
        """The functions that call or name one of `targets`, with how many steps that takes."""
        found, level, depth = dict.fromkeys(targets, 0), set(targets), 0
        while level and depth != limit:
            users = self.references.callers(level) | self.references.mentioners(level)
            users.update(self._tables(level) if by_tables else ())
            level, depth = {function for function in users if function not in found}, depth + 1
            found |= dict.fromkeys(level, depth)
        return found

    def _tables(self, targets: Collection[int]) -> set[int]:
        """Those that point at one of `targets`, each by the address that code knows it by."""
        words = self.references.pointers.to(targets).sites.tolist()
        starts = ((self.references.mentions.last_target(word), word) for word in words)
        return {start for start, word in starts if word - start < _MAX_TABLE_BYTES}

    def slices(self, block: Collection[int]) -> Mapping[int, set[int]]:
        return self._machine.isa.slices(self.file, block)

    def resolved(self, value: Value, trace: Trace) -> Value:
        """The address itself, if it comes from a small function that returns a variable's."""
        if isinstance(value, Symbolic) and value.kind == RESULT:
            callee = next(self.callee(c.target) for c in trace.calls if c.site == value.key)
            results = set(self.trace(callee).results) if callee and self.is_small(callee) else ()
            return add(next(iter(results)), value.offset) if len(results) == 1 else None
        return value

    def is_small(self, function: int) -> bool:
        return 0 < len(self.file.function_at(function) or ()) <= _MAX_HELPER_BYTES

    def is_too_large(self, function: int) -> bool:
        return len(self.file.function_at(function) or ()) > MAX_FUNCTION_BYTES

    def flow(self, code: range, flag: int, accessors: frozenset[int], *, is_given: bool) -> Flow:
        """`accessors` return the address `flag`. If it `is_given`, it is the first argument."""
        called = accessors.intersection(self.references.calls.targets_from(code))
        return self._cached_flow(code, flag if is_given else None, flag if called else None, called)

    def _variables_of_helper(self, function: int) -> set[int]:
        """The inline variables that a small function sets, or whose address it returns."""
        trace = self.trace(function) if self.is_small(function) else Trace()
        addresses = (*trace.results, *(store.address for store in trace.stores))
        return self.file.symbols.inline_variables.intersection(addresses)

    def _flow(self, code: range, argument: Value, result: Value, callees: frozenset[int]) -> Flow:
        with self._machine.knowing(lambda to: result if self.callee(to) in callees else None):
            return Flow(self._machine, code, [argument])

    def _trace(self, function: int, *arguments: Value) -> Trace:
        trace = self._machine.run(function, arguments)
        trace.visited.clear()  # It is most of the memory, and is not needed.
        return trace
