"""The functions that ask the runtime about a kernel."""

from collections.abc import Collection, Iterator

from linkcheck.isa.machine import Machine
from linkcheck.model.host_calls import KernelQuery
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


def inquirers(references: References, runtime: Runtime) -> set[int]:
    """The runtime's queries, and the functions that call them and launch nothing."""
    found = runtime.functions(*_QUERIES)
    for _ in range(_MAX_WRAPPER_DEPTH + 1):
        found.update(f for f in references.callers(found) if f not in runtime.leading_to_launch)
    return found


def hands_on(
    machine: Machine, references: References, function: int, launcher: int, but_to: Collection[int]
) -> bool:
    """Whether the function returns the launcher, stores it or gives it to a call."""
    trace = machine.run(function)
    given = {references.callee(c.target) for c in trace.calls if launcher in c.arguments[:2]}
    return launcher in trace.escaping() or not given or not given.issubset(but_to)
