"""The private variables that have several copies, and the kernels that use each copy."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from linkcheck.analysis import per_binary
from linkcheck.model import names
from linkcheck.model.binary import Binary, Copy, Linkage
from linkcheck.model.device import Access, Image
from linkcheck.model.host import HostAccess


class Use(NamedTuple):
    """One kernel's use of its own module's copy."""

    copy: Copy
    kernel: str
    images: tuple[Image, ...]  # Those in which it has the use.
    is_certain: bool = True


@per_binary
def duplicated_state(binary: Binary) -> Sequence[tuple[str, list[Copy]]]:
    """Each private variable with several copies that the program could change, by stable name."""
    mutable = (
        (symbol, [copy for copy in copies if not copy.is_read_only])
        for symbol, copies in sorted(binary.private_variables.items())
    )
    return [(symbol, copies) for symbol, copies in mutable if len(copies) > 1]


@per_binary
def external_variables(binary: Binary) -> Mapping[str, Copy]:
    """Those that the device linker keeps once for each link, and that the program can change."""
    copies = (
        Copy(module, variable)
        for module in binary.modules
        if module.linkage is Linkage.RELOCATABLE
        for variable in module.variables.values()
        if not variable.is_local
    )
    return {
        copy.variable.name: copy
        for copy in copies
        # The host cannot name a function's `static` variable, so that has no shadow.
        if (copy.shadow or names.is_in_a_function(copy.variable.name)) and not copy.is_read_only
    }


def uses(copy: Copy, among: Iterable[str] | None = None) -> list[Use]:
    """The kernels that use the copy on any architecture: all of them, or those `among`."""
    name, wanted = copy.variable.name, copy.module.kernels if among is None else frozenset(among)
    certain: dict[str, list[Image]] = defaultdict(list)
    possible: dict[str, list[Image]] = defaultdict(list)
    for image in copy.module.images:
        if image.code and wanted:
            for kernel in image.code.users(name) & wanted:
                certain[kernel].append(image)
            for kernel in image.code.possible_users(name) & wanted:
                access = image.code.access(kernel, name)
                if access is not Access.NONE:
                    (possible if access is Access.POSSIBLE else certain)[kernel].append(image)
    found = [Use(copy, kernel, tuple(images)) for kernel, images in certain.items()]
    found += [Use(copy, k, tuple(i), False) for k, i in possible.items() if k not in certain]
    return sorted(found, key=lambda use: use.kernel)


def host_access(binary: Binary, copy: Copy) -> HostAccess:
    return binary.host.access(copy.shadow) if binary.host and copy.shadow else HostAccess.NONE
