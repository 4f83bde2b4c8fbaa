"""Which source file a host function came from, by where the linker put it."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

from linkcheck.formats.host_file import HostFile
from linkcheck.model.host import Binding, Launcher
from linkcheck.recover.host.references import References
from linkcheck.recover.host.registrations import RegistrationWalk
from linkcheck.recover.host.runtime import CONFIGURE_LAUNCH, Runtime


class Layout:
    def __init__(
        self, file: HostFile, references: References, runtime: Runtime, walk: RegistrationWalk
    ) -> None:
        self._file, self._references = file, references
        self._runtime, self._walk = runtime, walk

    def origins(self, function: int) -> Sequence[int]:
        addresses, wrappers = self._landmarks
        index = bisect_left(addresses, function)
        if addresses[index : index + 1] == [function]:
            return [wrappers[index]]
        if self.is_shuffled:
            return []
        if 0 < index < len(addresses) and self._follows_the_constructors(function, index):
            return [wrappers[index]]
        return wrappers[max(index - 1, 0) : index + 1]

    def _follows_the_constructors(self, function: int, index: int) -> bool:
        """Whether it lies after the constructors that were set apart, in the first file's code."""
        addresses, wrappers = self._landmarks
        before, after = addresses[index - 1 : index + 1]
        is_apart = before < min(self._callbacks[wrappers[index - 1]], default=0)
        is_boundary = before in self._initializers and after not in self._initializers
        return is_apart and is_boundary and function not in self._initializers

    @cached_property
    def _initializers(self) -> set[int]:
        return set(self._file.initializers())

    @cached_property
    def is_shuffled(self) -> bool:
        """Whether functions are not in the usual order, as when the linker sorts them by name."""
        # Compilers themselves set constructors and cold code apart, but never these.
        together = self._walk.launchers.union(*self._callbacks.values())
        in_order = (wrapper for at, wrapper in zip(*self._landmarks, strict=True) if at in together)
        runs = Counter(wrapper for wrapper, _ in groupby(in_order))
        if 2 * sum(count > 1 for count in runs.values()) >= max(len(runs), 1):
            return True
        # Sorted by name, every file's first callback lies next to the others'.
        firsts = [min(own) for own in self._callbacks.values() if own]
        ranks = [bisect_left(self._file.function_starts, first) for first in firsts]
        if len(set(ranks)) < 2:
            return False
        return max(ranks) - min(ranks) < len(ranks) or self._launches_before(min(firsts))

    def _launches_before(self, first_callback: int) -> bool:
        """With -fno-toplevel-reorder a file's own functions precede its start-up code."""
        last_constructor = max(module.constructor for module in self._walk.modules.values())
        references, launchers = self._references, self._walk.launchers
        launching = references.callers(self._runtime.functions(CONFIGURE_LAUNCH))
        shadows = [shadow for m in self._walk.modules.values() for shadow in m.private_shadows]
        users = launching | references.mentioners([*launchers, *shadows]) - launchers
        early = (function for function in users if last_constructor < function < first_callback)
        return any(
            binding is Binding.STRONG
            and not (name == "main" or "__device_stub_" in (name or ""))
            and (address in launching or not references.callers([address]))
            for address, name, binding in map(self._file.symbols.function, early)
        )

    @cached_property
    def _callbacks(self) -> dict[int, set[int]]:
        """For each module, the `static` functions whose addresses its constructor takes."""
        found = {}
        for wrapper, module in self._walk.modules.items():
            body = self._file.function_at(module.constructor) or range(0)
            named = self._references.functions_named_by(module.constructor)
            named.intersection_update(self._references.mentions.targets_from(body))
            called = self._references.callees(module.constructor)
            found[wrapper] = named - called - self._walk.launchers - {module.constructor}
        return found

    @cached_property
    def _landmarks(self) -> tuple[list[int], list[int]]:
        """The functions that can belong to one module only, in address order, and that module."""
        marks, static_kernels = defaultdict(set), self._static_kernels()
        for wrapper, module in self._walk.modules.items():
            launchers = (launcher.address for launcher in module.launchers.values())
            private = [k.address for name, k in module.launchers.items() if name in static_kernels]
            users = self._references.mentioners([*module.private_shadows, *private])
            for function in (*launchers, *users, *self._start_up_code(module.constructor)):
                marks[function].add(wrapper)
        by_symbol = defaultdict(set)  # Code folding can give a function several.
        for function, wrapper in self._file.symbols.local_functions(self._walk.modules):
            by_symbol[function].add(wrapper)
        marks |= by_symbol
        addresses = sorted(address for address, of in marks.items() if address and len(of) == 1)
        return addresses, [next(iter(marks[address])) for address in addresses]

    def _static_kernels(self) -> set[str]:
        """Those that several modules have, each with a launcher of its own."""
        first: dict[str, Launcher] = {}
        every = (item for m in self._walk.modules.values() for item in m.launchers.items())
        return {name for name, launcher in every if first.setdefault(name, launcher) != launcher}

    def _start_up_code(self, constructor: int) -> set[int]:
        """nvcc's `static` functions for registering a module, which GCC puts early in its code."""
        named_by, launchers = self._references.functions_named_by, self._walk.launchers
        direct = named_by(constructor) - launchers
        return {constructor, *direct}.union(*map(named_by, direct)) - launchers
