"""The functions that ask the runtime about a kernel."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from linkcheck.isa.machine import Machine, Trace
from linkcheck.model.host_calls import KernelQuery
from linkcheck.model.values import Value
from linkcheck.recover.host.references import References
from linkcheck.recover.host.runtime import Runtime

_OCCUPANCY = "cudaOccupancyMaxActiveBlocksPerMultiprocessor"
_QUERIES = ("cudaFuncGetAttributes", _OCCUPANCY, f"{_OCCUPANCY}WithFlags")
_MAX_WRAPPER_DEPTH = 2  # The header's template, and one of the program's.


def kernel_queries(
    machine: Machine, references: References, runtime: Runtime, launchers: Collection[int]
) -> Iterator[KernelQuery]:
    """Those that call `cudaFuncGetAttributes`."""
    asking = runtime.functions("cudaFuncGetAttributes")
    for _ in range(_MAX_WRAPPER_DEPTH + 1):
        asking |= references.callers(asking)
    launching = references.callers(runtime.launch_functions)
    for function in sorted(references.mentioners(launchers) & asking):
        calls = (c for c in machine.run(function).calls if references.callee(c.target) in asking)
        given = {int(a) for call in calls for a in call.arguments[:2] if isinstance(a, int)}
        launches = not launching.isdisjoint({function, *references.callees(function)})
        yield from (KernelQuery(function, k, launches) for k in sorted(given) if k in launchers)


class Inquiries:
    """Tells code that only asks for a kernel's attributes or occupancy from code that uses it."""

    def __init__(self, machine: Machine, references: References, runtime: Runtime) -> None:
        self._machine, self._references, self._runtime = machine, references, runtime

    def only_asks(
        self, function: int | None, launcher: int, given: Sequence[Value] = (), depth: int = 0
    ) -> bool:
        """Whether the function, with these arguments, passes the launcher to queries alone."""
        if function in self._queries:
            return True
        if function is None or function not in self._inquirers or depth > _MAX_WRAPPER_DEPTH:
            return False
        trace, returns = Trace(), 0
        constants = [value if isinstance(value, int) else None for value in given]
        for path in self._machine.paths(trace, function, constants):
            has_returned, returns = len(trace.results) > returns, len(trace.results)
            # A small struct is returned in two registers.
            if has_returned and launcher in (
                path.registers[r] for r in self._machine.isa.CLOBBERED
            ):
                return False
        calls = [call for call in trace.calls if launcher in call.arguments]
        return (
            bool(calls)
            and launcher not in trace.kept()
            and all(
                self.only_asks(self._references.callee(c.target), launcher, c.arguments, depth + 1)
                for c in calls
            )
        )

    @cached_property
    def _queries(self) -> set[int]:
        return self._runtime.functions(*_QUERIES)

    @cached_property
    def _inquirers(self) -> set[int]:
        """The functions that lead to a query and launch nothing."""
        found = set(self._queries)
        for _ in range(_MAX_WRAPPER_DEPTH + 1):
            callers = self._references.callers(found)
            found.update(f for f in callers if f not in self._runtime.leading_to_launch)
        return found
