"""What the device linker keeps only one of, or none."""

from collections import defaultdict
from collections.abc import Mapping

from linkcheck.analysis import per_binary
from linkcheck.model.binary import Binary, Linkage, Module


@per_binary
def device_links(binary: Binary) -> list[Module]:
    return [m for m in binary.modules if m.linkage is Linkage.DEVICE_LINKED and m.kernels]


@per_binary
def merged_functions(binary: Binary) -> Mapping[Module, Mapping[str, frozenset[Module]]]:
    """Like `Binary.merged_kernels`, for inline and template functions that -rdc code calls."""
    definers = defaultdict(set)
    for module in binary.modules:
        if module.linkage is Linkage.RELOCATABLE:
            for image in module.images:
                for function in image.weak_functions:
                    definers[function].add(module)
    found: dict[Module, dict[str, frozenset[Module]]] = {module: {} for module in binary.modules}
    for function, modules in definers.items():
        if len(group := frozenset(modules)) > 1:
            for module in group:
                found[module][function] = group
    return found


@per_binary
def dropped_kernels(binary: Binary) -> frozenset[str]:
    """Those of -rdc code that are registered, and in no image."""
    relocatable = (module for module in binary.modules if module.linkage is Linkage.RELOCATABLE)
    registered = frozenset[str]().union(*(m.registration.launchers for m in relocatable))
    linked = [image for module in device_links(binary) for image in module.images]
    if not linked or any(image.problem for image in linked):
        return frozenset()
    return registered.difference(*(image.kernels for image in linked))
