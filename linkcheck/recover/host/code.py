"""Answers the rules' questions about a linked file's host code."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from linkcheck.formats.debug_file import find_dwarf
from linkcheck.formats.dwarf import Dwarf, reading_dwarf
from linkcheck.formats.host_file import HostFile
from linkcheck.formats.region import MalformedError, as_malformed
from linkcheck.formats.symbols import Symbols
from linkcheck.formats.tables import among, table
from linkcheck.isa.machine import InstructionSet, Machine
from linkcheck.model.device import Toolkit
from linkcheck.model.host import (
    CommonFlag,
    Fillers,
    Guard,
    HostAccess,
    HostParameter,
    HostUse,
    Launcher,
    Shadow,
)
from linkcheck.model.host_calls import CallAtLoad, DeviceFunctionCall, KernelQuery
from linkcheck.model.places import Location
from linkcheck.recover.host.call_graph import LinkedCalls
from linkcheck.recover.host.common_flags import common_flags, has_flag
from linkcheck.recover.host.device_calls import DeviceCalls
from linkcheck.recover.host.flag_code import FlagCode
from linkcheck.recover.host.imported_launchers import launched_imports
from linkcheck.recover.host.kernel_queries import kernel_queries
from linkcheck.recover.host.launches import LinkedLaunches
from linkcheck.recover.host.once_flags import SET_UP, OnceFlags
from linkcheck.recover.host.parameter_sizes import host_parameters
from linkcheck.recover.host.references import References
from linkcheck.recover.host.registrations import (
    Registered,
    RegistrationWalk,
    registration_machine,
)
from linkcheck.recover.host.runtime import Runtime
from linkcheck.recover.host.shadows import host_uses
from linkcheck.recover.host.shared_memory import Requests
from linkcheck.recover.host.start_up import StartUp

# With more, most of that code fills tables, and it pays to search it for the modules' wrappers.
_MANY_INITIALIZER_BYTES = 2 << 20
_GPU_QUERIES = ("cudaDeviceGetAttribute", "cudaGetDeviceProperties", "cudaGetDeviceProperties_v2")
# Those, the driver's, and a framework's that returns their answer, like getCurrentDeviceProperties.
_IMPORTED_GPU_QUERY = re.compile("DeviceProp|DeviceGetAttribute|ComputeCapability")


class LinkedCode:
    def __init__(
        self, file: HostFile, wrappers: Collection[int], path: str = "", *, are_few: bool = False
    ) -> None:
        """`are_few` says that most of the file's modules are not among the `wrappers`."""
        self.file, self._path = file, path
        self.registered: Mapping[int, Registered] = {}
        self.compute_regions: Mapping[str, Launcher] = {}
        self.problem: str | None = None
        if isa := _instruction_set(file.machine):
            self._machine = Machine(file, isa)
            fast = registration_machine(self._machine)
            is_selective = are_few or _initializer_bytes(file) > _MANY_INITIALIZER_BYTES
            likely = self._naming(wrappers) if is_selective else ()
            self._walk = RegistrationWalk(fast, wrappers, likely)
            if self._lacks_functions():
                self._find_functions(isa)
                # Without their bounds, one function ran on into the next where it never returns.
                self._walk = RegistrationWalk(fast, wrappers)
            self.registered = self._walk.modules
            self.compute_regions = self._walk.compute_regions
        else:
            self.problem = f"host code for {file.machine} is not decoded"

    def _naming(self, wrappers: Collection[int]) -> set[int]:
        sites = table(self._references.sites_near(wrappers))
        return set(self._references.functions(sites).tolist())

    def _lacks_functions(self) -> bool:
        """If the unwind table lacks a function that registers kernels, it lacks their callers."""
        return not among(table(self._walk.functions), np.asarray(self.file.function_starts)).all()

    def _find_functions(self, isa: InstructionSet) -> None:
        file = self.file
        addresses = [*file.symbols.addresses(), *file.pointers[1].tolist(), *self._walk.launchers]
        known = {*file.function_starts, *filter(file.is_code, addresses)}
        file.function_starts = table(sorted(isa.find_functions(file, known) or ())).data
        vars(self).pop("_references", None)  # They rest on the functions' bounds.

    @property
    def unread_calls(self) -> int:
        """How many functions make calls whose arguments cannot be read."""
        return self._references.unread if self.calls and self._walk.launchers else 0

    def read_ahead(self) -> None:
        """Does now what the rules will ask of any file that has kernels. They report a failure."""
        with suppress(MalformedError), as_malformed():
            if not self.problem and self._walk.launchers and self.calls:
                _ = self.shared_memory, self._accesses, self.static_runtime

    @property
    def symbols(self) -> Symbols:
        return self.file.symbols

    @cached_property
    def dwarf(self) -> Dwarf | None:
        """From the file or its separate debug file. Use it within `reading_dwarf`."""
        return find_dwarf(self.file.elf, self._path)

    @cached_property
    def calls(self) -> LinkedCalls | None:
        if self.problem or not len(self.file.function_starts):
            return None
        return LinkedCalls(self._machine, self._references, self._runtime, self._walk)

    @cached_property
    def shared_memory(self) -> Requests | None:
        if self.calls is None:
            return None
        return Requests(self._machine, self._references, self._runtime, self._walk.launchers)

    @cached_property
    def asks_about_gpu(self) -> bool:
        if any(map(_IMPORTED_GPU_QUERY.search, self.symbols.imports)):
            return True
        return bool(self.calls and self._references.callers(self._runtime.functions(*_GPU_QUERIES)))

    def line_at(self, address: int) -> Location | None:
        with reading_dwarf():
            if not (dwarf := self.dwarf):
                return None
            find = dwarf.function_at if self.file.is_code(address) else dwarf.variable_at
            return dwarf.location(entry) if (entry := find(address)) else None

    def line_of(self, symbol: str) -> Location | None:
        with reading_dwarf():
            address = self.symbols.address_of(symbol) if self.dwarf else None
        return None if address is None else self.line_at(address)

    @cached_property
    def static_runtime(self) -> Toolkit | None:
        return self._runtime.release() if self.symbols.has_static_runtime and self.calls else None

    def calls_runtime(self, function: str) -> bool:
        return bool(self.calls and self._references.callers(self._runtime.functions(function)))

    @cached_property
    def launches(self) -> LinkedLaunches | None:
        if self.calls is None:
            return None
        return LinkedLaunches(self._machine, self._references, self._runtime, self._walk)

    @cached_property
    def calls_at_load(self) -> list[CallAtLoad]:
        return list(StartUp(self._machine, self._references, self._runtime).calls())

    @cached_property
    def device_function_calls(self) -> list[DeviceFunctionCall]:
        return list(DeviceCalls(self._machine, self._references, self._runtime).find())

    def kernel_queries(self, launchers: Collection[int]) -> Iterable[KernelQuery]:
        return kernel_queries(self._machine, self._references, self._runtime, launchers)

    def launched_imports(self, names: Iterable[str]) -> set[str]:
        return launched_imports(self._references, self._runtime, names)

    @property
    def has_dwarf(self) -> bool:
        with reading_dwarf():
            return self.dwarf is not None

    def parameters(self, launchers: Iterable[int]) -> Mapping[int, Sequence[HostParameter]]:
        return host_parameters(self.dwarf, launchers) if self.dwarf else {}

    def access(self, shadow: Shadow) -> HostAccess:
        return max((use.access for use in self.accessors(shadow)), default=HostAccess.NONE)

    def accessors(self, shadow: Shadow) -> Collection[HostUse]:
        return self._accesses.get(shadow.address, ())

    def guards(self, flags: Collection[str], fillers: Fillers) -> Mapping[str, Guard]:
        if self.calls is None:
            return {}
        once = OnceFlags(self._flag_code, fillers, SET_UP)
        exports = ((name, self.symbols.exports[name]) for name in flags)
        found = {name: once.guard(range(e.address, e.address + e.size)) for name, e in exports}
        return {name: guard for name, guard in found.items() if guard}

    def runs_once(self, fillers: Fillers) -> bool:
        return bool(self.calls) and has_flag(self._flag_code, fillers)

    def common_flags(self, fillers: Sequence[Fillers]) -> Iterable[CommonFlag]:
        return common_flags(self._flag_code, fillers) if self.calls else ()

    @cached_property
    def _flag_code(self) -> FlagCode:
        return FlagCode(self._machine, self._references, self._runtime)

    @cached_property
    def _references(self) -> References:
        return References(self._machine)

    @cached_property
    def _runtime(self) -> Runtime:
        return Runtime(self._machine, self._references, self._walk.launchers)

    @cached_property
    def _accesses(self) -> Mapping[int, Collection[HostUse]]:
        shadows = (s for module in self.registered.values() for s in module.shadows.values())
        sizes = {shadow.address: shadow.size for shadow in shadows if not shadow.is_read_only}
        if not sizes:
            return {}
        return host_uses(self._machine, self._references, self._runtime, self._walk, sizes)


def _initializer_bytes(file: HostFile) -> int:
    return sum(map(len, filter(None, map(file.function_at, file.initializers()))))


def _instruction_set(machine: str) -> InstructionSet | None:
    if machine == "x86-64":
        from linkcheck.isa import x86_64

        return x86_64
    if machine == "aarch64":
        from linkcheck.isa import aarch64

        return aarch64
    return None
