"""Where the CUDA runtime's functions are: imported, or linked in and perhaps stripped."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache, cached_property
from itertools import islice

from linkcheck.formats.tables import table
from linkcheck.isa.machine import Machine
from linkcheck.model.device import Toolkit
from linkcheck.model.values import STACK, Symbolic
from linkcheck.recover.host.references import References

CONFIGURE_LAUNCH = "__cudaPushCallConfiguration"
_REGISTER = "__cudaRegisterFatBinary"
_LAUNCHES = (
    *("cudaLaunchKernel", "cudaLaunchKernelExC", "cudaLaunchCooperativeKernel"),
    "cudaGraphAddKernelNode",
)
TAKE_A_KERNEL = (
    *(CONFIGURE_LAUNCH, *_LAUNCHES, "__cudaLaunchKernel", "cudaGetFuncBySymbol", "cudaGetKernel"),
    *("cudaGraphKernelNodeSetParams", "cudaGraphExecKernelNodeSetParams"),
    *("cudaFuncSetAttribute", "cudaFuncGetAttributes", "cudaFuncSetCacheConfig"),
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor",
    "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
)
TAKE_A_SYMBOL = (
    *("cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync", "cudaGraphAddMemcpyNodeToSymbol"),
    *("cudaMemcpyFromSymbol", "cudaMemcpyFromSymbolAsync", "cudaGraphAddMemcpyNodeFromSymbol"),
    "cudaGetSymbolSize",
)
_SUFFIXES = ("", "_ptsz", "_ptds")  # The last two with --default-stream per-thread.
_VERSIONS = range(7_000, 30_000, 10)  # 12080 stands for CUDA 12.8.
_MAX_GETTER_BYTES = 1024
_API_NAME = re.compile(rb"cuda[A-Z]\w{1,80}(?=\0)")
_LAUNCHERS_TRIED, _STUBS_PER_LAUNCHER = 8, 3


class Runtime:
    def __init__(
        self, machine: Machine, references: References, launchers: Collection[int]
    ) -> None:
        self._machine, self._references, self._launchers = machine, references, launchers
        self._file = machine.file
        self._linked_in = cache(self._find_linked_in)

    def functions(self, *names: str) -> set[int]:
        """The targets by which code calls any of these."""
        found = set()
        for name in (name + suffix for name in names for suffix in _SUFFIXES):
            if imported := self._references.imported(name):
                found.update(imported)
            elif self._file.symbols.has_static_runtime:
                found.update(self._linked_in(name))
        return found

    def is_lost(self, name: str) -> bool:
        """Whether a stripped runtime in the file has the function, and it was not located."""
        symbols = self._file.symbols
        is_stripped = symbols.has_static_runtime and symbols.function_address(_REGISTER) is None
        return is_stripped and name in self._names and not self.functions(name)

    def release(self) -> Toolkit | None:
        """Of a static runtime: the number that `cudaRuntimeGetVersion` or its callee stores."""
        entries = self._small(self.functions("cudaRuntimeGetVersion"))
        callees = self._small(set().union(*map(self._references.callees, entries)))
        stores = (s for function in entries | callees for s in self._machine.run(function).stores)
        numbers = {s.value for s in stores if isinstance(s.value, int) and s.value in _VERSIONS}
        if len(numbers) != 1:
            return None
        major, rest = divmod(numbers.pop(), 1000)
        return Toolkit(major, rest // 10)

    def _small(self, functions: Collection[int]) -> set[int]:
        bodies = filter(None, map(self._file.function_at, functions))
        return {body.start for body in bodies if len(body) <= _MAX_GETTER_BYTES}

    @cached_property
    def api(self) -> Mapping[int, str]:
        """The public functions of the runtime, by the targets through which code calls them."""
        symbols, imported = self._file.symbols, self._references.imported
        names = (name for name in symbols.imports if _API_NAME.match(f"{name}\0".encode()))
        found = {target: name for name in names for target in imported(name)}
        if found or not symbols.has_static_runtime:
            return found
        if symbols.function_address(_REGISTER) is not None:
            return {at: name for name in self._names if (at := symbols.function_address(name))}
        return self._stripped_api()

    @cached_property
    def launch_functions(self) -> frozenset[int]:
        return frozenset(self.functions(CONFIGURE_LAUNCH, *_LAUNCHES))

    @cached_property
    def leading_to_launch(self) -> frozenset[int]:
        return self.leading_to(CONFIGURE_LAUNCH, *_LAUNCHES, "cudaGraphLaunch")

    def leading_to(self, *names: str) -> frozenset[int]:
        """By calls alone, since code can name a kernel without using it."""
        found = level = frozenset(self.functions(*names))
        while level := frozenset(self._references.callers(level) - found):
            found |= level
        return found

    def _stripped_api(self) -> Mapping[int, str]:
        """As in `_find_linked_in`, for all the names at once."""
        places = {place: name for name, same in self._names.items() for place in same}
        places |= {at: places[place] for at, place in self._file.pointers_to(table(places))}
        mentions = self._references.mentions.to(places)
        functions = self._references.functions(mentions.sites).tolist()
        found = dict(
            zip(functions, map(places.__getitem__, mentions.targets.tolist()), strict=True)
        )
        # Any code may hold such a name, as for dlsym. The runtime's functions lie side by side.
        ends = {f: code.stop for f in found if (code := self._file.function_at(f))}
        return {f: found[f] for start, end in ends.items() if end in found for f in (start, end)}

    def _find_linked_in(self, name: str) -> Collection[int]:
        if (address := self._file.symbols.function_address(name)) is not None:
            return [address]
        if self._file.symbols.function_address(_REGISTER) is not None:
            return ()  # The runtime has its symbols, so the linker dropped this function.
        if name == CONFIGURE_LAUNCH:
            return self._configure_launch()
        # Each function of the API gives its own name to profilers. Some load a pointer to it.
        places = self._names.get(name, [])
        pointers = (address for address, _ in self._file.pointers_to(table(places)))
        return self._references.mentioners(places) or self._references.mentioners(list(pointers))

    @cached_property
    def _names(self) -> Mapping[str, list[int]]:
        found = defaultdict(list)
        for section in self._file.sections_named(".rodata"):
            for start, chunk in self._file.chunks(section, overlap=128):
                for name in _API_NAME.finditer(chunk):
                    found[name[0].decode()].append(start + name.start())
        return found

    def _configure_launch(self) -> Collection[int]:
        """It holds no name for profilers. But it lies just before __cudaPopCallConfiguration,
        which each host stub calls with four stack addresses: grid, block, shared memory, stream."""
        for launcher in islice(self._launchers, _LAUNCHERS_TRIED):
            stubs = sorted(self._references.mentioners([launcher]))[:_STUBS_PER_LAUNCHER]
            for call in (call for stub in stubs for call in self._machine.run(stub).calls):
                symbolic = (a for a in call.arguments[:4] if isinstance(a, Symbolic))
                on_stack = {a for a in symbolic if a.kind == STACK}
                if len(on_stack) == 4 and isinstance(call.target, int):
                    before = self._file.function_at(call.target - 1)
                    if before and self._references.callers([before.start]):
                        return [before.start]
        return ()
