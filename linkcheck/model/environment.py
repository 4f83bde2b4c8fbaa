"""The packages that the inputs belong to, and what the dynamic loader would do with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from linkcheck.model.coverage import Gap


class Manager(StrEnum):
    PIP = "pip"
    CONDA = "conda"
    DEB = "deb"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    manager: Manager
    metadata: str  # The path of its metadata, which tells two installs of one release apart.
    is_installed: bool = False  # On this machine, and so with all that it depends on.

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Route(Enum):
    """How the loader comes to a library. It tries them in this order."""

    LD_PRELOAD = "LD_PRELOAD"
    RPATH = "RPATH"
    LD_LIBRARY_PATH = "LD_LIBRARY_PATH"
    RUNPATH = "RUNPATH"
    SYSTEM = "the system's folders"
    OFF_PATH = "off the search path"  # But it is at hand, so a package may preload it.

    @property
    def is_from_the_binary(self) -> bool:
        return self in (Route.RPATH, Route.RUNPATH)

    @property
    def is_from_a_variable(self) -> bool:
        return self in (Route.LD_PRELOAD, Route.LD_LIBRARY_PATH)


@dataclass(frozen=True)
class Provider:
    """The file that the loader would take for a needed library."""

    path: str
    route: Route
    entry: str = ""  # The item of the search path that leads to it, as written there.
    package: Package | None = None

    @property
    def way(self) -> str:
        """Words for how it was found."""
        if self.route is Route.OFF_PATH:
            return str(self.route.value)
        return f"found through {self.route.value} {self.entry}".rstrip()


@dataclass(frozen=True)
class Missing:
    """A needed CUDA library that the loader would not find."""

    library: str
    other_version: Provider | None = None  # The same library under another major version.
    toolkit_folder: str | None = None  # A CUDA toolkit that has it, where the loader does not look.


@dataclass(frozen=True)
class Shortfall:
    """A needed library that is there, and lacks symbols that are expected of it."""

    library: str
    symbols: tuple[str, ...]
    provider: Provider
    better: Provider | None  # A copy that has them, and comes later in the search.


class DriverKind(Enum):
    INSTALLED = auto()  # Part of a whole driver, a forward-compatibility package, or unknown.
    STUB = auto()  # The toolkit's stand-in for linking, whose every function fails.
    BUNDLED = auto()  # A copy that was taken from the driver of the machine that built it.


@dataclass(frozen=True)
class Driver:
    provider: Provider
    kind: DriverKind


@dataclass(frozen=True)
class StubsFolder:
    """An item of a binary's own search path that is named as the toolkit's folder of stubs."""

    entry: str
    route: Route
    exists: bool


@dataclass(frozen=True, eq=False)
class Load:
    """What would come of loading one library or program that uses CUDA."""

    path: str
    package: Package | None
    is_installed: bool  # It is meant to load on this machine as it is.
    device_bytes: int
    needed: tuple[str, ...]
    # By name, all that would be loaded with it, less the C runtime. None where none was found.
    libraries: Mapping[str, Provider | None]
    missing: tuple[Missing, ...] = ()  # Only an installed binary has any.
    shortfalls: tuple[Shortfall, ...] = ()
    unlinked_driver_functions: tuple[str, ...] = ()
    driver: Driver | None = None  # What it would get for libcuda.so.1, linked or opened by name.
    stubs_folders: tuple[StubsFolder, ...] = ()

    @property
    def can_be_loaded(self) -> bool:
        return not (self.missing or self.shortfalls)

    def loads(self, other: "Load") -> bool:
        return any(found and found.path == other.path for found in self.libraries.values())


@dataclass(frozen=True)
class Environment:
    loads: tuple[Load, ...] = ()
    owners: Mapping[str, Package] = field(default_factory=dict)  # Of the binaries that use CUDA.
    named: frozenset[str] = frozenset()  # The paths of those that the user named,
    dependencies: frozenset[str] = frozenset()  # and of those that are only needed by the inputs.
    # For a binary that was not read because another has the same bytes, the path of that one.
    originals: Mapping[str, str] = field(default_factory=dict)
    host_only: tuple[str, ...] = ()  # Found in a folder or package, with no device code.
    gaps: tuple[Gap, ...] = ()
