"""What host code does with device variables. It can reach one only through its shadow."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from linkcheck.formats.host_file import HostFile
from linkcheck.isa.machine import Call, Machine, Path, Trace
from linkcheck.model.host import HostAccess, HostUse
from linkcheck.model.values import CONTENT, IMPORT, OUTPUT, Symbolic, Value, is_on_stack
from linkcheck.recover.host.references import References
from linkcheck.recover.host.registrations import RegistrationWalk
from linkcheck.recover.host.runtime import TAKE_A_SYMBOL, Runtime

_HOST_TO_DEVICE, _TO_HOST, _DEVICE_TO_DEVICE, _DEFAULT = 1, 2, 3, 4  # cudaMemcpyKind
_EITHER_WAY = (_DEVICE_TO_DEVICE, _DEFAULT)
# These write through their first argument, and read through any other.
_COPIES = ("cudaMemcpy", "cudaMemcpyAsync", "cudaMemset", "cudaMemsetAsync")
_MAX_WRAPPER_BYTES, _MAX_WRAPPER_DEPTH = 1024, 3
_C_START_UP_HOOKS = ("_ITM_registerTMCloneTable", "_ITM_deregisterTMCloneTable")
_C_START_UP_BYTES = 48  # From the start of each of its two functions to the use of its hook.


def host_uses(
    machine: Machine,
    references: References,
    runtime: Runtime,
    walk: RegistrationWalk,
    sizes: Mapping[int, int],
) -> dict[int, set[HostUse]]:
    """By the address of each shadow in `sizes`. Registering a shadow does not count."""
    file = machine.file
    found: dict[int, set[HostUse]] = defaultdict(set)
    pointers = references.pointers.to(sizes)
    for word, shadow in zip(pointers.sites.tolist(), pointers.targets.tolist(), strict=True):
        if not _is_for_address_sanitizer(file, word, sizes[shadow]):
            found[shadow].add(HostUse(word, HostAccess.UNTRACED))

    functions = defaultdict(list)
    for site in _outside_c_start_up(references, references.sites_near(sizes)):
        bounds = file.function_at(site)
        functions[site if bounds is None else bounds.start].append(site)
    reader = _Reader(
        Machine(file, machine.isa, machine.step, _PathWithOutputs), references, runtime, sizes
    )
    for entry, sites in functions.items():
        if entry not in walk.functions:
            trace = reader.machine.run(entry, also=sites)
            for shadow in _lost(file, references, trace, sites).intersection(sizes):
                found[shadow].add(HostUse(entry, HostAccess.UNTRACED))
            # Where functions have no known bounds, only this keeps registrations out.
            trace.calls = [call for call in trace.calls if call.site not in walk.sites]
            for shadow, access in reader.accesses(trace):
                found[shadow].add(HostUse(entry, access))
    return dict(found)


def _lost(file: HostFile, references: References, trace: Trace, sites: Iterable[int]) -> set[int]:
    """The addresses that are formed and then not followed, as in `flag ? a : b`."""
    if file.machine != "x86-64":
        return set()  # GCC forms the address of a file's first variable to reach all the others.
    formed = references.mentions.targets_at(trace.visited.intersection(sites))
    return formed.difference(trace.loads, trace.escaping(), *(c.arguments for c in trace.calls))


def _outside_c_start_up(references: References, sites: Iterable[int]) -> Iterator[int]:
    """GCC's start-up code names the end of `.data`, which is where the first shadow may begin."""
    hooks = [hook for name in _C_START_UP_HOOKS for hook in references.imported(name)]
    ends = references.mentions.to(hooks).sites.tolist()
    return (site for site in sites if not any(0 < end - site < _C_START_UP_BYTES for end in ends))


def _is_for_address_sanitizer(file: HostFile, word: int, size: int) -> bool:
    """It describes every variable by its address and size."""
    symbols, name = file.symbols, "__asan_register_globals"
    is_sanitized = name in symbols.imports or name in symbols.exports
    return is_sanitized and file.pointer(word + 8) == size


class _PathWithOutputs(Path):
    """Names what a call may store through its first argument, as cudaGetSymbolAddress does."""

    def call(self, site: int, target: Value) -> None:
        first = self.registers[self._machine.isa.ARGUMENTS[0]]
        super().call(site, target)
        if is_on_stack(first):
            self._memory[first] = 8, Symbolic(OUTPUT, site)


class _Reader:
    def __init__(
        self, machine: Machine, references: References, runtime: Runtime, shadows: Collection[int]
    ) -> None:
        self.machine, self._references, self._runtime = machine, references, runtime
        self._shadows, self._aborts = shadows, references.imported("__stack_chk_fail")

    def accesses(self, trace: Trace, depth: int = 0) -> Iterator[tuple[int, HostAccess]]:
        # On AArch64, GCC keeps a section's address in a spare register, and that may be a shadow's.
        passed = slice(None if self.machine.file.machine == "x86-64" else 2)
        # The stack protector aborts while a tail call's arguments are still in their registers.
        trace.calls = [
            c for c in trace.calls if self._references.callee(c.target) not in self._aborts
        ]
        for call in trace.calls:
            arguments = call.arguments[passed]
            for shadow in {a for a in arguments if isinstance(a, int) and a in self._shadows}:
                # A second register with the same value is a leftover.
                accesses = self._as_argument(trace, call, arguments.index(shadow), depth)
                yield from ((shadow, access) for access in accesses)
        for value in trace.escaping():
            if isinstance(value, int) and value in self._shadows:
                yield value, HostAccess.UNTRACED
        # A managed variable's shadow holds a pointer to it.
        for shadow in {a for a in trace.loads if isinstance(a, int) and a in self._shadows}:
            accesses = self._through(trace, Symbolic(CONTENT, shadow), shadow, depth)
            yield from ((shadow, access) for access in accesses)

    def _as_argument(self, trace: Trace, call: Call, position: int, depth: int) -> set[HostAccess]:
        # cudaMemcpyToSymbol(symbol, source, size, offset, kind), and FromSymbol with the two
        # swapped. The kind of copy identifies them even in a static runtime that has no names.
        name, kind = self._api_name(call.target), call.arguments[4]
        if position < 2 or "Node" in name:  # A graph's copy nodes take the symbol later.
            if "ToSymbol" in name or (position == 0 and kind in (_HOST_TO_DEVICE, *_EITHER_WAY)):
                return {HostAccess.WRITE}
            if "FromSymbol" in name or (position == 1 and kind in (_TO_HOST, *_EITHER_WAY)):
                return {HostAccess.READ}
        if "SymbolSize" in name:
            return set()
        found = {HostAccess.UNTRACED}
        if position == 1:  # As in cudaGetSymbolAddress(&pointer, symbol).
            found = self._through(trace, Symbolic(OUTPUT, call.site))
        if found == {HostAccess.UNTRACED} and depth < _MAX_WRAPPER_DEPTH:
            return self._in_wrapper(call, call.arguments[position], depth + 1) or found
        return found

    def _api_name(self, target: Value) -> str:
        callee = self._references.callee(target)
        stripped = (name for name in TAKE_A_SYMBOL if callee in self._runtime.functions(name))
        return callee_name(self.machine, target) or next(stripped, "")

    def _in_wrapper(self, call: Call, shadow: Value, depth: int) -> set[HostAccess]:
        """What a small function does with the shadow that it is given."""
        callee = self._references.callee(call.target)
        code = None if callee is None else self.machine.file.function_at(callee)
        if code is None or len(code) > _MAX_WRAPPER_BYTES:
            return set()
        constants = [value if isinstance(value, int) else None for value in call.arguments]
        inside = self.accesses(self.machine.run(code.start, constants), depth)
        return {access for address, access in inside if address == shadow}

    def _through(
        self, trace: Trace, pointer: Symbolic, managed: int | None = None, depth: int = 0
    ) -> set[HostAccess]:
        """What the function does with a pointer to the variable on the device. That of a `managed`
        variable also serves as its symbol."""

        def points(value: Value) -> bool:
            return isinstance(value, Symbolic) and value._replace(offset=0) == pointer

        found = {HostAccess.READ for address in trace.loads if points(address)}
        if any(points(store.address) for store in trace.stores):
            found.add(HostAccess.WRITE)
        if any(map(points, trace.kept())):
            found.add(HostAccess.UNTRACED)
        for call in trace.calls:
            if positions := [at for at, value in enumerate(call.arguments) if points(value)]:
                is_copy = self._references.callee(call.target) in self._runtime.functions(*_COPIES)
                by_copy = HostAccess.WRITE if positions[0] == 0 else HostAccess.READ
                if managed and not is_copy:
                    arguments = [managed if points(a) else a for a in call.arguments]
                    by_symbol = call._replace(arguments=arguments)
                    found |= self._as_argument(trace, by_symbol, positions[0], depth)
                else:
                    found.add(by_copy if is_copy else HostAccess.UNTRACED)
        return found or {HostAccess.UNTRACED}


def callee_name(machine: Machine, target: Value) -> str | None:
    """The name of what a call reaches, through the procedure linkage table if need be."""
    stubs = machine.file.sections_named(".plt", ".plt.sec", ".plt.got")
    if isinstance(target, int) and any(int(target) in section for section in stubs):
        target = next((call.target for call in machine.run(target).calls), None)
    if isinstance(target, Symbolic):
        return str(target.key) if target.kind == IMPORT else None
    return None if target is None else machine.file.symbols.function(target).name
