"""What each module tells the CUDA runtime when the program starts.

Calls are recognised by their arguments. Their targets say nothing: the runtime may be shared,
static and stripped, or behind a trampoline.
"""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from linkcheck.isa.machine import Call, Machine, Path
from linkcheck.model import names
from linkcheck.model.host import Launcher, Registration, Shadow
from linkcheck.model.values import IMPORT, RESULT, Symbolic, Value, truncate

_NO_THREAD_LIMIT = 0xFFFFFFFF  # What nvcc passes as `thread_limit`, for a kernel.
_MAX_DEPTH = 2
_MAX_LEAF_BYTES = 128
_MAX_ADDRESS = 1 << 62  # Only damage gives a higher one, which the tables would take for negative.


@dataclass
class Registered:
    launchers: dict[str, Launcher] = field(default_factory=dict)
    shadows: dict[str, Shadow] = field(default_factory=dict)
    is_relocatable: bool = False
    module_id: str | None = None
    wrapper: int | None = None
    constructor: int = 0  # The function that registers it.

    @property
    def private_shadows(self) -> list[int]:
        """With -rdc the others are `extern`, and any source file can use them."""
        return [
            shadow.address
            for name, shadow in self.shadows.items()
            if not self.is_relocatable or names.is_private_in_rdc(name)
        ]

    def model(self) -> Registration:
        return Registration(self.launchers, self.shadows, self.wrapper)


def registration_machine(plain: Machine) -> Machine:
    """GCC may load a call's arguments before it calls one of nvcc's helpers, if it knows that the
    helper leaves those registers alone. And the stack protector's check may come between."""
    file, isa = plain.file, plain.isa

    @cache
    def spared_by(target: Value) -> Sequence[int]:
        if target == Symbolic(IMPORT, "__stack_chk_fail"):
            return isa.CLOBBERED
        if not isinstance(target, int) or not file.is_code(target):
            return ()
        code = file.function_at(target) or range(target, target + _MAX_LEAF_BYTES)
        is_leaf = len(code) <= _MAX_LEAF_BYTES and not plain.run(target, bounds=code).calls
        return [register for register in isa.CLOBBERED if is_leaf and register != isa.RESULT]

    class SparingPath(Path):
        def call(self, site: int, target: Value) -> None:
            spared = [(register, self.registers[register]) for register in spared_by(target)]
            super().call(site, target)
            for register, value in spared:
                self.registers[register] = value

    return Machine(file, isa, isa.registration_stepper(file), SparingPath)


class RegistrationWalk:
    def __init__(
        self, machine: Machine, wrappers: Collection[int], likely: Collection[int] = ()
    ) -> None:
        """If the `likely` initializers register every module, no other is read."""
        self.modules: dict[int, Registered] = {}  # By the address of the fatbin's wrapper.
        # nvc++ makes a kernel of each OpenACC or OpenMP region, and registers it with no module.
        # The function that holds the region stands for its launcher.
        self.compute_regions: dict[str, Launcher] = {}
        self.functions: set[int] = set()  # Those that register something.
        self.sites: set[int] = set()  # The call sites at which they do.
        self._machine, self._file, self._wrappers = machine, machine.file, wrappers
        self._irrelevant: set[int] = set()  # Callees that were entered and registered nothing.

        # With link-time optimisation an initializer may only call the function that registers.
        # Looking there is needed only while a module is missing.
        functions, seen = list(dict.fromkeys(self._file.initializers())), set[int]()
        for entry in filter(likely.__contains__, functions):
            self._walk(entry, {}, 0)
        if likely and not any(map(self._is_missing, wrappers)):
            return
        for _ in range(_MAX_DEPTH if wrappers else 0):
            seen.update(functions)
            callees = {call.target for entry in functions for call in self._walk(entry, {}, 0)}
            if not any(self._is_missing(wrapper) for wrapper in wrappers):
                break
            local = (c for c in callees if isinstance(c, int) and self._file.is_code(c))
            functions = sorted(set(local) - seen)

    @cached_property
    def launchers(self) -> set[int]:
        modules = self.modules.values()
        return {launcher.address for module in modules for launcher in module.launchers.values()}

    def _is_missing(self, wrapper: int) -> bool:
        is_device_linked = self._file.peek(wrapper + 4, 1) == b"\x02"  # Its version field.
        return wrapper not in self.modules and not is_device_linked

    def _walk(self, entry: int, handles: dict[Value, Registered], depth: int) -> list[Call]:
        """Returns the calls that had nothing to do with registering."""
        others = []
        for call in self._machine.run(entry, list(handles)).calls:
            first, second, third = call.arguments[:3]
            if module := handles.get(first):
                module.constructor = module.constructor or entry
                if self._register(module, call.arguments):
                    self.functions.add(entry)
                    self.sites.add(call.site)
                else:
                    self._enter(call.target, module, depth)
            elif isinstance(first, int) and first in self._wrappers:  # __cudaRegisterFatBinary
                handles[call.result] = self.modules.setdefault(first, Registered(wrapper=first))
            elif isinstance(second, int) and second in self._wrappers and self._file.is_code(first):
                # __cudaRegisterLinkedBinary_*, which later calls `first` with the handle.
                module = self.modules.setdefault(
                    second, Registered(wrapper=second, constructor=entry)
                )
                module.is_relocatable = True
                module.module_id = self._file.string(third) if isinstance(third, int) else None
                self._enter(first, module, depth)
            elif isinstance(first, int) and (name := self._kernel_named_twice(call)):
                self.compute_regions[name] = Launcher(int(first))
            else:
                others.append(call)
        return others

    def _kernel_named_twice(self, call: Call) -> str | None:
        """For __pgi_mcudaRegisterFunctionA(function, name, name, program)."""
        function, name, name_again = call.arguments[:3]
        if not (isinstance(name, int) and isinstance(name_again, int)):
            return None
        text = self._file.string(name) if self._file.is_code(function) else None
        return text if text and text == self._file.string(name_again) else None

    def _enter(self, callback: Value, module: Registered, depth: int) -> None:
        if not isinstance(callback, int) or callback in self._irrelevant or depth >= _MAX_DEPTH:
            return
        if self._file.is_code(callback):
            before = len(module.launchers), len(module.shadows)
            self._walk(callback, {Symbolic(RESULT, "handle"): module}, depth + 1)
            if before == (len(module.launchers), len(module.shadows)):
                self._irrelevant.add(callback)

    def _register(self, module: Registered, arguments: Sequence[Value]) -> bool:
        _, address, name_address, name_again, limit, size = arguments[:6]
        if not (isinstance(address, int) and isinstance(name_address, int)):
            return False
        name = self._file.string(name_address)
        if not name or not isinstance(name_again, int) or address > _MAX_ADDRESS:
            return False
        if name_again != name_address and self._file.string(name_again) != name:
            return False
        if truncate(limit, 4) == _NO_THREAD_LIMIT:  # __cudaRegisterFunction
            module.launchers[sys.intern(name)] = Launcher(address)
        elif isinstance(limit, int) and isinstance(size, int):  # __cudaRegister(Managed)Var
            module.shadows[name] = Shadow(address, size, self._file.is_read_only(address))
        else:
            return False
        return True
