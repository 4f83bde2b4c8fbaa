"""A binary, with its device and host sides joined."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from linkcheck.model import names
from linkcheck.model.coverage import Gap
from linkcheck.model.device import Architecture, Image, Toolkit, Variable
from linkcheck.model.file_names import base_name
from linkcheck.model.host import HostCode, Registration, Shadow


class Linkage(Enum):
    WHOLE_PROGRAM = auto()
    RELOCATABLE = auto()  # Built with -rdc. Its images are the device linker's input.
    DEVICE_LINKED = auto()  # That linker's output: it is what runs, and registers nothing itself.


class BinaryKind(Enum):
    SHARED_LIBRARY = "shared library"
    EXECUTABLE = "executable"
    OBJECTS = "objects"  # One object or several, or an archive's members, as they would link.
    DEVICE_CODE = "device code"  # A cubin, fatbin or PTX file. It has no `host`.
    FOLDER = "folder"  # These three stand only for one in which no CUDA code was found.
    WHEEL = "wheel"
    ARCHIVE = "archive"  # A tar file, or a conda or Debian package.


class Role(Enum):
    """Why a binary is in the run. All but the first were found in a folder or wheel."""

    NAMED = auto()
    FOUND = auto()  # A library or program with device code.
    BYSTANDER = auto()  # It has no device code, and is listed only if it is at fault.
    INTERMEDIATE = auto()  # An object or archive: one part of a build.
    SELF_LOADING = auto()  # It loads its device code itself, so it has no launchers to check.
    LOOSE = auto()  # A cubin, fatbin or PTX file: a leftover, or one of a set for several GPUs.

    @property
    def must_be_checked(self) -> bool:
        """A build tree's intermediate files must not void the verdict on its libraries."""
        return self in (Role.NAMED, Role.FOUND)


class InUse(NamedTuple):
    """How a command that was watched used a binary."""

    processes: frozenset[int]  # Those that loaded it.
    modules: frozenset[int] | None = None  # The numbers of the only ones to read.


@dataclass(frozen=True, eq=False)
class Module:
    """The device code of one source file."""

    number: int  # From 1, in link order.
    source: str | None
    linkage: Linkage
    images: tuple[Image, ...]
    registration: Registration
    object_file: str | None = None  # Known before the link only.
    fatbin: range | None = None  # Where in a linked file the bytes are that the driver loads.
    is_unread: bool = False  # Its fatbin is corrupt, so it may have images that are not listed.

    @property
    def label(self) -> str:
        if self.source and self.object_file:
            return f"{self.source} ({self.object_file})"
        return self.source or self.object_file or self._unnamed_label

    @cached_property
    def _unnamed_label(self) -> str:
        """Stripping removes a source file's name, and its author knows it by what it defines."""
        defined = min(self.kernels or self.variables, key=lambda n: (len(n), n), default=None)
        clue = f" (with `{names.template_name(defined)}`)" if defined else ""
        return f"source file {self.number}{clue}"

    @cached_property
    def architectures(self) -> frozenset[Architecture]:
        return frozenset(image.architecture for image in self.images)

    @cached_property
    def kernels(self) -> frozenset[str]:
        return frozenset(self.registration.launchers).union(*(i.kernels for i in self.images))

    @cached_property
    def stable_kernels(self) -> frozenset[str]:
        return frozenset(map(names.stable_name, self.kernels))

    @cached_property
    def launcher_addresses(self) -> frozenset[int]:
        return frozenset(launcher.address for launcher in self.registration.launchers.values())

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return {name: v for image in self.images for name, v in image.variables.items()}

    def has_own_copy(self, variable: Variable) -> bool:
        """Without -rdc nothing merges variables, whatever their linkage."""
        return variable.is_local or self.linkage is Linkage.WHOLE_PROGRAM

    def shares_a_gpu_with(self, other: "Module") -> bool:
        """Whether some GPU can run both modules, so that one's kernel can replace the other's."""
        return _have_a_gpu_in_common(self.architectures, other.architectures)


@lru_cache(maxsize=256)
def _have_a_gpu_in_common(ours: frozenset[Architecture], theirs: frozenset[Architecture]) -> bool:
    return any(a.runs_on(sm := max(a.sm, b.sm)) and b.runs_on(sm) for a in ours for b in theirs)


@dataclass(frozen=True, eq=False)
class Copy:
    """One module's copy of a private variable."""

    module: Module
    variable: Variable

    @property
    def shadow(self) -> Shadow | None:
        return self.module.registration.shadows.get(self.variable.name)

    @property
    def is_read_only(self) -> bool:
        """Whether it is declared const, or is a literal or table that the compiler made."""
        if self.shadow:
            return self.shadow.is_read_only
        # Left unregistered: the compiler's own data, which has no C++ name, a function's static
        # variables, and under clang whatever the host never names.
        return not names.is_mangled(self.variable.name)


@dataclass(frozen=True, eq=False)
class EmbeddedCode:
    """A fatbin, cubin or PTX text among a binary's data. No module registers it."""

    place: str  # As ".rodata+0x40".
    architectures: frozenset[Architecture]
    read_kernels: Callable[[], frozenset[str] | None]  # Costly. None if it cannot be read.

    def runs_on(self, sm: int) -> bool:
        return any(architecture.runs_on(sm) for architecture in self.architectures)


@dataclass(frozen=True, eq=False)
class Binary:
    path: str
    machine: str
    modules: tuple[Module, ...] = ()
    host: HostCode | None = None
    gaps: tuple[Gap, ...] = ()
    kind: BinaryKind = BinaryKind.SHARED_LIBRARY
    role: Role = Role.NAMED
    has_device_code: bool = True  # False only where it is known to have no kernel or variable.
    embedded: tuple[EmbeddedCode, ...] = ()
    in_use: InUse | None = None
    facts: dict[object, Any] = field(default_factory=dict, init=False)  # See `analysis.per_binary`.

    @property
    def library_name(self) -> str:
        """What another binary's DT_NEEDED calls it."""
        return (self.host.symbols.soname if self.host else None) or base_name(self.path)

    @property
    def is_linked(self) -> bool:
        return self.kind in (BinaryKind.SHARED_LIBRARY, BinaryKind.EXECUTABLE)

    @property
    def is_checkable(self) -> bool:
        return not any(gap.is_total for gap in self.gaps)

    @cached_property
    def source_modules(self) -> tuple[Module, ...]:
        """One module for each source file: the device linker's output would count them twice."""
        return tuple(m for m in self.modules if m.linkage is not Linkage.DEVICE_LINKED)

    @cached_property
    def toolkits(self) -> tuple[Toolkit, ...]:
        found = {image.toolkit for module in self.modules for image in module.images}
        return tuple(sorted(toolkit for toolkit in found if toolkit))

    @cached_property
    def kernels(self) -> Mapping[str, list[tuple[Module, str]]]:
        """For each stable name, the modules that have the kernel and what each calls it."""
        found = defaultdict(list)
        for module in self.source_modules:
            for name in module.kernels:
                found[names.stable_name(name)].append((module, name))
        return dict(found)

    @cached_property
    def private_variables(self) -> Mapping[str, list[Copy]]:
        """For each stable name, its copies in link order."""
        found = defaultdict(list)
        for module in self.source_modules:
            for name, variable in module.variables.items():
                if module.has_own_copy(variable):
                    found[names.stable_name(name)].append(Copy(module, variable))
        return dict(found)

    @cached_property
    def merged_kernels(self) -> Mapping[Module, Mapping[str, frozenset[Module]]]:
        """For each module, the kernels that another module's copy may replace, with all those."""
        # The name is in the key because code folding can give two kernels one address.
        registrants = defaultdict(list)
        for module in self.modules:
            for kernel, launcher in module.registration.launchers.items():
                registrants[launcher.address, kernel].append(module)
        shared = defaultdict(list)
        for (_, kernel), modules in registrants.items():
            if len(modules) > 1:
                shared[tuple(modules)].append(kernel)
        found: dict[Module, dict[str, frozenset[Module]]] = {m: {} for m in self.modules}
        for sharing, kernels in shared.items():
            # Modules with the same architectures have the same rivals, however many there are.
            samples = {module.architectures: module for module in sharing}
            rivals = {
                a: frozenset(filter(m.shares_a_gpu_with, sharing)) for a, m in samples.items()
            }
            for module in sharing:
                if len(group := rivals[module.architectures]) > 1:
                    found[module] |= dict.fromkeys(kernels, group)
        return found
