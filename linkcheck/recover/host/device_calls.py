"""Host code that runs the host body of a `__device__` function.

nvcc makes that body `{ int volatile ___ = 1; ::exit(___); }`. The variable is volatile, so even
optimised and inlined it stores 1 on the stack and loads it back, which `exit(1)` never does.
"""

from collections.abc import Iterator
from functools import cached_property

from linkcheck.isa.flow import Flow
from linkcheck.isa.machine import Machine, Trace
from linkcheck.model.host import Binding
from linkcheck.model.host_calls import DeviceFunctionCall
from linkcheck.model.values import Symbolic
from linkcheck.recover.host.references import References
from linkcheck.recover.host.runtime import CONFIGURE_LAUNCH, Runtime

_BODY_BYTES = 64  # From the store to the call.
_ALIAS_BYTES = 16  # GCC folds equal bodies: it keeps one, and the others only call it.
_PROFILER_HOOKS = ("__cyg_profile_func_enter", "mcount", "_mcount", "__fentry__")
_HOST_ONLY_IMPORTS = ("_Z", "Py", "_Py")  # Of a C++ library, or of Python.


class DeviceCalls:
    def __init__(self, machine: Machine, references: References, runtime: Runtime) -> None:
        self._machine, self._references, self._runtime = machine, references, runtime

    def find(self) -> Iterator[DeviceFunctionCall]:
        exits = self._references.calls.to(self._references.imported("exit")).sites.tolist()
        for site in exits:
            code = self._machine.file.function_at(site)
            if not (code and _is_body(self._machine, code, site)):
                continue
            if self._is_first_step(code, site):
                yield from self._calls_to(code.start, seen={code.start})
            elif self._is_host_code(code.start):
                yield DeviceFunctionCall(code.start, None, self._is_conditional(code, site))

    def _calls_to(self, body: int, seen: set[int]) -> Iterator[DeviceFunctionCall]:
        """A function that is nothing but that body is harmless until something calls it."""
        for site in self._references.calls.to([body]).sites.tolist():
            if (code := self._machine.file.function_at(site)) is None or code.start in seen:
                continue
            if site - code.start < _ALIAS_BYTES and self._is_first_step(code, site):
                yield from self._calls_to(code.start, seen | {code.start})
            elif not self._is_host_code(code.start):
                continue
            elif body in self._machine.run(code.start).jump_targets:  # It is only a cold part.
                yield DeviceFunctionCall(code.start, None, is_conditional=True)
            else:
                yield DeviceFunctionCall(code.start, body, self._is_conditional(code, site))

    def _is_first_step(self, code: range, site: int) -> bool:
        """Whether the function makes that call before any other, and before any branch."""
        trace = self._machine.run(code.start, bounds=range(code.start, site + 1))
        hooks = [hook for name in _PROFILER_HOOKS for hook in self._references.imported(name)]
        calls = [c.site for c in trace.calls if self._references.callee(c.target) not in hooks]
        return calls == [site] and not trace.jump_targets

    def _is_conditional(self, code: range, site: int) -> bool:
        """The arguments of `<<<...>>>` wait for a test that only running out of memory fails."""
        flow, callee = Flow(self._machine, code, into_switches=True), self._references.callee
        pushing = [
            s for s in flow.blocks for c in flow.calls([s]) if callee(c.target) in self._push
        ]
        return flow.can_avoid(site, unless_at=pushing)

    def _is_host_code(self, function: int) -> bool:
        """Whether it or a caller is part of the interface, or does what only a host can. nvcc also
        keeps a host copy of each `__host__ __device__` lambda, which a table alone refers to."""
        seen, level = {function}, {function}
        while level and level.isdisjoint(self._host_only):
            level = self._references.callers(level) - seen
            seen |= level
        return bool(level)

    @cached_property
    def _push(self) -> set[int]:
        return self._runtime.functions(CONFIGURE_LAUNCH)

    @cached_property
    def _host_only(self) -> set[int]:
        file, references = self._machine.file, self._references
        names = (name for name in file.symbols.imports if name.startswith(_HOST_ONLY_IMPORTS))
        imports = {target for name in names for target in references.imported(name)}
        exports = file.symbols.exports.values()
        start = file.function_at(file.entry) if file.elf.is_executable else None
        return {
            *references.callers({*imports, *self._runtime.api, *self._push}),
            *(export.address for export in exports if export.binding is Binding.STRONG),
            *(references.mentions.targets_from(start) if start else ()),  # `main`
            *file.initializers(),
        }


def _is_body(machine: Machine, code: range, site: int) -> bool:
    address = machine.isa.straight_line_start(machine.file, range(code.start, site), _BODY_BYTES)
    path = machine.start(trace := Trace(), code, ())
    # The variable may be reached from the frame pointer, whichever register that is.
    path.registers = [Symbolic("register", number) for number in range(len(path.registers))]
    while address is not None and code.start <= address <= site and not trace.calls:
        address = machine.step(path, address)
    if not (trace.calls and trace.calls[0].arguments[0] == 1):
        return False
    ones = {store.address for store in trace.stores if store.value == 1}
    return any(isinstance(variable, Symbolic) and variable in ones for variable in trace.loads)
