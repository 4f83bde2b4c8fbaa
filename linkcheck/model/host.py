"""Host code: what it tells the CUDA runtime at start-up, and what it does afterwards."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import NamedTuple, Protocol

from linkcheck.model.device import Toolkit
from linkcheck.model.host_calls import CallAtLoad, DeviceFunctionCall, KernelQuery
from linkcheck.model.launches import Launches
from linkcheck.model.places import Location


class Launcher(NamedTuple):
    """A kernel's host stub. The runtime knows the kernel by this address."""

    address: int


class Shadow(NamedTuple):
    """A device variable's host stand-in. The runtime knows the variable by this address."""

    address: int
    size: int
    is_read_only: bool


@dataclass(frozen=True)
class Registration:
    """What one module registers, by mangled device name."""

    launchers: Mapping[str, Launcher] = field(default_factory=dict)
    shadows: Mapping[str, Shadow] = field(default_factory=dict)
    wrapper: int | None = None  # The address by which host code knows the module.


class HostAccess(IntEnum):
    """What host code does with a device variable. A greater value outranks a lesser one."""

    NONE = 0
    READ = 1
    UNTRACED = 2  # It passes the variable on, to where it cannot be followed.
    WRITE = 3


class HostUse(NamedTuple):
    function: int  # Or a word of data that points at the variable.
    access: HostAccess


class Binding(Enum):
    STRONG = auto()  # One source file defines it.
    WEAK = auto()  # Inline or a template: the linker keeps one file's definition.
    UNIQUE = auto()  # One in the whole process, even among libraries that are loaded privately.
    UNKNOWN = auto()  # Stripped, static or hidden. A hidden symbol no longer shows if it was weak.


class Function(NamedTuple):
    address: int
    name: str | None
    binding: Binding


class Export(NamedTuple):
    address: int
    size: int
    is_function: bool
    is_writable: bool
    binding: Binding
    is_preemptible: bool  # The file's own code would use another file's symbol of this name.
    version: str | None

    def gives_way_to(self, earlier: "Export") -> bool:
        """Whether the file's own uses bind to an earlier library's symbol of the same name."""
        versions = self.version, earlier.version
        return self.is_preemptible and (versions[0] == versions[1] or None in versions)


class Symbols(Protocol):
    """What the dynamic linker sees. Stripping keeps all of it."""

    @property
    def soname(self) -> str | None: ...

    @property
    def needed(self) -> Sequence[str]: ...

    @property
    def imports(self) -> Collection[str]: ...

    @property
    def required(self) -> Collection[str]:
        """The imports that are not weak."""

    @property
    def exports(self) -> Mapping[str, Export]: ...

    @property
    def has_static_runtime(self) -> bool:
        """Whether a file that has modules registers them with a CUDA runtime of its own."""


class SharedMemoryRequest(NamedTuple):
    """A constant given to `cudaFuncSetAttribute` as a kernel's dynamic shared memory."""

    launcher: int
    size: int
    site: int


class SharedMemorySearch(NamedTuple):
    requests: Sequence[SharedMemoryRequest]
    for_unknown_kernels: frozenset[int]  # Constant sizes whose kernel is chosen at run time.
    unread: int  # How many calls were not followed.


class SharedMemoryRequests(Protocol):
    @property
    def found(self) -> Sequence[SharedMemoryRequest]:
        """Those that are cheap to find, which in a small file are all."""

    @property
    def is_blind(self) -> bool:
        """Whether the file has cudaFuncSetAttribute in a stripped runtime, at an unknown place."""

    def search(self, above: int) -> SharedMemorySearch:
        """Those, and all others of more than `above` bytes. The lower that is, the costlier."""

    def is_certain(self, request: SharedMemoryRequest) -> bool:
        """Whether the call has that size on every path to it. Costly."""

    def is_guarded(self, request: SharedMemoryRequest) -> bool:
        """Whether the code compares that size with a number that it learns at run time. Costly."""


class Fillers(NamedTuple):
    """The shadows and launchers through which private variables are written."""

    sure: frozenset[int] = frozenset()
    possible: frozenset[int] = frozenset()  # Kernels that do something untraced with the address.
    users: frozenset[int] = frozenset()  # Readers too. To keep a handle to one is set-up.


class HostParameter(NamedTuple):
    """A kernel's parameter as the host compiler laid it out."""

    type_name: str
    size: int | None


class Guard(NamedTuple):
    """A function that does set-up only while a flag is unset."""

    function: int
    action: str
    doubt: str | None = None  # What was not followed, if it may also be no such function.


class CommonFlag(NamedTuple):
    name: str | None  # None where it was stripped.
    guards: Mapping[int, Guard]  # By the index of the fillers, among those that were asked about.
    is_overwritten: bool = False  # It is no flag: each file's start-up code sets it to its own.


class HandleCode(NamedTuple):
    """The code through which launchers and shadows pass on their way to the runtime."""

    launch_helpers: frozenset[int]  # They launch or configure a kernel that they are given.
    symbol_helpers: frozenset[int]  # They copy to or from a variable that they are given.
    launcher_sources: frozenset[int]  # Functions and words of data that only give out a kernel.


class CallGraph(Protocol):
    """Functions are known by their addresses. Those that register modules are left out.

    A word of data that holds an address, as in a vtable, counts as a function that calls it.
    Whatever refers to its table calls it in turn.
    """

    def function(self, address: int) -> Function: ...

    def users(self, addresses: Collection[int]) -> Mapping[int, frozenset[int]]:
        """For each address, the other functions that call it or take it."""

    def callers(self, function: int) -> Collection[int]:
        """Those of its users that call it by name."""

    def is_folded(self, function: int) -> bool:
        """Whether the linker gave one address to several ordinary functions with the same code."""

    def is_thread_local(self, word: int) -> bool:
        """Code reaches each thread's copy of such a word, so its users are not known."""

    def launching(self, launchers: Collection[int]) -> Mapping[int, frozenset[int]]:
        """For each launcher that anything but its own stubs uses, the functions that do. To ask
        the runtime for a kernel's attributes or occupancy is no use."""

    def is_entry(self, function: int) -> bool:
        """Whether the loader calls it."""

    def is_data(self, function: int) -> bool: ...

    @property
    def handle_code(self) -> HandleCode: ...

    def origins(self, function: int) -> Sequence[int]:
        """The wrapper of the module whose source file has the function, or of the two between
        which the linker placed it, in order. Empty if its place says nothing."""

    @property
    def is_shuffled(self) -> bool:
        """Whether the linker mixed the source files' functions, as `--sort-section` does."""


class HostCode(Protocol):
    """All but `symbols` is costly the first time."""

    @property
    def symbols(self) -> Symbols: ...

    @property
    def calls(self) -> CallGraph | None:
        """None where the file has no unwind table, which is what tells its functions apart."""

    @property
    def shared_memory(self) -> SharedMemoryRequests | None:
        """None where `calls` is."""

    @property
    def asks_about_gpu(self) -> bool:
        """Whether it is seen to ask CUDA, or another library, for a GPU's properties."""

    def line_at(self, address: int) -> Location | None:
        """Where DWARF says that the function or variable at the address is defined. The
        location's symbol is the name that DWARF has for it."""

    def line_of(self, symbol: str) -> Location | None:
        """The same for a symbol of the host's."""

    @property
    def static_runtime(self) -> Toolkit | None:
        """The release of the CUDA runtime that is linked into it, if that can be told."""

    def calls_runtime(self, function: str) -> bool:
        """Whether it calls that function of the CUDA runtime, shared or static."""

    @property
    def launches(self) -> Launches | None:
        """None where `calls` is."""

    @property
    def calls_at_load(self) -> Sequence[CallAtLoad]:
        """This and the next three need `calls`."""

    @property
    def device_function_calls(self) -> Sequence[DeviceFunctionCall]: ...

    def kernel_queries(self, launchers: Collection[int]) -> Iterable[KernelQuery]: ...

    def launched_imports(self, names: Iterable[str]) -> set[str]:
        """Those of the imported launchers that it launches."""

    @property
    def has_dwarf(self) -> bool: ...

    def parameters(self, launchers: Iterable[int]) -> Mapping[int, Sequence[HostParameter]]:
        """From DWARF, for as many of the launchers as are affordable."""

    def access(self, shadow: Shadow) -> HostAccess:
        """What the code does with the variable, besides registering it."""

    def accessors(self, shadow: Shadow) -> Collection[HostUse]:
        """The same, function by function."""

    def guards(self, flags: Collection[str], fillers: Fillers) -> Mapping[str, Guard]:
        """Those of the exported variables that guard set-up, or a use of one of `fillers`."""

    def runs_once(self, fillers: Fillers) -> bool:
        """Whether any "already done" flag guards a use of them."""

    def common_flags(self, fillers: Sequence[Fillers]) -> Iterable[CommonFlag]:
        """The flags that guard several source files' `fillers`, each in a function of its own."""
