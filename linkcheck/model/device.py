"""Device code: the images that one source file was compiled to."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import NamedTuple, Protocol

from linkcheck.model.places import Location

# Jetson and DRIVE GPUs. NVIDIA promises no binary compatibility between them and any other GPU.
TEGRA = frozenset([32, 53, 62, 72, 87, 101, 110])
_RENAMED = {101: 110}  # By CUDA 13.


class Toolkit(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


class Architecture(NamedTuple):
    is_ptx: bool
    sm: int
    suffix: str = ""  # "a" for that one GPU, "f" for its family

    def __str__(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.sm}{self.suffix}"

    def runs_on(self, sm: int) -> bool:
        own, sm = _RENAMED.get(self.sm, self.sm), _RENAMED.get(sm, sm)
        if self.is_ptx and not self.suffix:
            return sm >= self.sm
        if self.suffix == "a" or not TEGRA.isdisjoint((own, sm)):
            return sm == own
        return sm >= own and sm // 10 == own // 10

    def may_run_on(self, sm: int) -> bool:
        """Whether it would run there if Tegra GPUs took older cubins as the others do."""
        own, sm = _RENAMED.get(self.sm, self.sm), _RENAMED.get(sm, sm)
        return self.runs_on(sm) or (not self.suffix and sm >= own and sm // 10 == own // 10)


class Space(StrEnum):
    DEVICE = "__device__"
    CONSTANT = "__constant__"
    MANAGED = "__managed__"


class Variable(NamedTuple):
    name: str
    size: int
    space: Space
    starts_zero: bool
    is_local: bool  # Hidden from the device linker.
    contents: int = 0  # A digest of its initial value, or 0 if that is all zeros.
    is_cut_off: bool = False  # It ends past the memory that its image sets aside for it.


class Access(IntEnum):
    """What one kernel does with one variable. A greater value outranks a lesser one."""

    NONE = 0
    POSSIBLE = 1  # It reads constant memory by an unknown index, or by a word that others share.
    READ = 2
    UNTRACED = 3  # It takes the address, which then goes where it cannot be followed.
    WRITE = 4


class Stub(StrEnum):
    """What a kernel does in place of its work. The values complete "the kernel only ..."."""

    RETURNS = "returns"
    PRINTS = "prints a message"
    ASSERTS = "fails an assert"
    TRAPS = "traps"

    @classmethod
    def of(
        cls, calls: Collection[str], *, traps: bool, branches: bool, does_work: bool
    ) -> "Stub | None":
        """From what a small kernel has. `does_work` if it reads a parameter or touches memory
        other than its stack: then only a failure that no branch avoids makes it a stub."""
        failure = cls.TRAPS if traps else cls.ASSERTS if "__assertfail" in calls else None
        if not {"vprintf", "__assertfail"}.issuperset(calls) or (does_work and branches):
            return None
        return failure or (cls.PRINTS if calls and not does_work else None)


class Fingerprint(NamedTuple):
    """A function's code in brief, to hold against that of its copy in another module."""

    code: int  # A digest of all of it.
    # The same source gives other code where the module lays out its variables or subroutines
    # differently. The rest of the fields are for copies that differ in this one.
    layout: int = 0
    work: int = 0  # A digest of its operations, in any order, less those that form addresses.
    shape: int = 0  # Of the sequence of all its operations,
    wiring: int = 0  # and of their registers.
    numbers: frozenset[int] = frozenset()  # Those that it computes with,
    offsets: frozenset[int] = frozenset()  # and those that may only locate a variable.

    def differs_from(self, other: "Fingerprint") -> bool:
        if self.layout == other.layout:
            return self.code != other.code
        return (
            self.work != other.work
            or (self.shape == other.shape and self.wiring != other.wiring)
            or bool((self.numbers ^ other.numbers) - self.offsets - other.offsets)
        )


class DeviceCode(Protocol):
    """What an image's kernels do, the functions that they call included."""

    def users(self, variable: str) -> frozenset[str]:
        """The kernels that name the variable. Cheap."""

    def possible_users(self, variable: str) -> frozenset[str]:
        """Other kernels that may reach it by an index; `access` tells. Cheap."""

    def access(self, kernel: str, variable: str) -> Access:
        """Follows the kernel's data flow. Costly the first time for each kernel."""

    def reads_first(self, kernel: str, variable: str) -> bool:
        """Whether a kernel that writes it builds on the old value, as in counting. Costly too."""

    def surely_reaches(self, kernel: str, variable: str) -> bool:
        """False for a user that may only hold a function which it never calls. Costly."""

    def holders(self, variable: str) -> frozenset[str]:
        """The variables whose initial values point at it, or at a function that leads to it."""

    def is_exposed(self, variable: str) -> bool:
        """Whether a function that other modules can call, or another variable, leads to it."""

    def entry_points(self, kernel: str, variable: str, functions: frozenset[str]) -> frozenset[str]:
        """For each chain of calls from the kernel to the variable, the first of `functions` in
        it, or else the kernel. Costly."""

    def fingerprint(self, function: str) -> Fingerprint:
        """Of a kernel or weak function, with what it calls. Costly."""

    def location(self, function: str) -> Location | None:
        """Where it starts, if the image has line information. Costly if it has."""


@dataclass(frozen=True, eq=False)
class Image:
    """One cubin or PTX text. Names are mangled, exactly as the image has them."""

    architecture: Architecture
    toolkit: Toolkit | None = None
    kernels: frozenset[str] = frozenset()
    variables: Mapping[str, Variable] = field(default_factory=dict)
    code: DeviceCode | None = None  # None where the instructions could not be decoded.
    problem: str | None = None  # Why there is no `code`, if not for its age. More may be missing.
    # Bytes by kernel, less what the system reserves. A kernel that has none gives 0.
    static_shared_memory: Mapping[str, int] = field(default_factory=Counter)
    # By kernel: the bytes of each parameter, the most threads that `__launch_bounds__` allows in a
    # block, and the registers of a thread. PTX has no registers yet.
    parameters: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    launch_bounds: Mapping[str, int] = field(default_factory=dict)
    registers: Mapping[str, int] = field(default_factory=dict)
    # The kernels that do nothing, each with the bytes of its parameters.
    empty_kernels: Mapping[str, int] = field(default_factory=dict)
    # The kernels that have parameters, and only complain or fail when they are launched.
    failing_kernels: Mapping[str, Stub] = field(default_factory=dict)
    # In the device linker's input, the functions of which it keeps one copy for all modules.
    weak_functions: frozenset[str] = frozenset()
    # Of the weak functions, and at least the kernels that several modules register. Equal digests
    # mean equal machine code.
    digests: Mapping[str, int] = field(default_factory=dict)
    is_debug: bool = False  # Built with -G.
    is_ir: bool = False  # Built with -dlto: it is machine code only after the device link.
    is_zstd: bool = False
    ptx_release: Toolkit | None = None  # The first CUDA release that knows this PTX's version.

    @property
    def is_too_old(self) -> bool:
        """Whether all was read but its instructions, which are for a GPU before sm_70."""
        return self.code is None and self.problem is None
