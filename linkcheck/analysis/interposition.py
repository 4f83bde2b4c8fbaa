"""What the dynamic linker merges when two libraries export the same symbol."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from linkcheck.analysis.accessors import Accessor
from linkcheck.analysis.callers import Node
from linkcheck.model.binary import Binary, Module
from linkcheck.model.host import Export

_POINTER_BYTES = 8
_HANDLE = re.compile(r"_ZZ(?P<length>\d{1,4})(?P<stub>__device_stub_.*)E8__handle")


def interposed(first: Binary, *later: Binary) -> Iterator[tuple[Node, Node]]:
    """Each symbol of a later library whose uses go to the first, with the first's."""
    for other in later:
        if not (first.host and other.host and first.host.calls and other.host.calls):
            continue
        ours, theirs = first.host.symbols, other.host.symbols
        # A runtime knows only the launchers and shadows that were registered with it.
        has_two_runtimes = ours.has_static_runtime or theirs.has_static_runtime
        apart = _handles(other) if has_two_runtimes else set()
        for name in ours.exports.keys() & theirs.exports.keys():
            kept, export = ours.exports[name], theirs.exports[name]
            if export.gives_way_to(kept) and export.address not in apart:
                for at in offsets(export):
                    yield Node(other, export.address + at), Node(first, kept.address + at)
            if export.gives_way_to(kept) and (kernel := _kernel_of_handle(name)):
                yield from _launchers(kernel, other, first)


def _kernel_of_handle(symbol: str) -> str | None:
    """CUDA 13 keeps a kernel's handle in a `static` variable of its stub. That of an inline kernel
    is one for the process, so both libraries launch the kernel of whichever comes first."""
    found = _HANDLE.fullmatch(symbol)
    return found and found["stub"][: int(found["length"])].removeprefix("__device_stub_")


def _launchers(kernel: str, replaced: Binary, by: Binary) -> Iterator[tuple[Node, Node]]:
    def nodes(binary: Binary) -> Iterator[Node]:
        launchers = (module.registration.launchers.get(kernel) for module in binary.modules)
        return (Node(binary, launcher.address) for launcher in launchers if launcher)

    return zip(nodes(replaced), nodes(by), strict=False)


def hidden(first: Binary, *later: Binary) -> Iterator[Node]:
    """Each export of a later library that the first has too, even if it binds its own uses."""
    for other in later:
        if first.host and other.host:
            ours, theirs = first.host.symbols.exports, other.host.symbols.exports
            yield from (Node(other, theirs[name].address) for name in ours.keys() & theirs.keys())


def offsets(export: Export) -> range:
    """Where the call graph has nodes: at a function's start, and at each word of a table."""
    return range(0, 1 if export.is_function else export.size or 1, _POINTER_BYTES)


def _handles(binary: Binary) -> set[int]:
    shadows = (s.address for m in binary.modules for s in m.registration.shadows.values())
    return set(shadows).union(*(module.launcher_addresses for module in binary.modules))


def with_common_handles(
    found: Mapping[Binary, list[Accessor]], replacements: Mapping[Node, Node]
) -> Mapping[Binary, list[Accessor]]:
    """Libraries that register one launcher or shadow with one runtime merge it, as files do."""
    sharers, common = defaultdict(list), set(replacements.values())
    for binary, same in found.items():
        for accessor in same:
            node = Node(binary, accessor.handle or 0)
            if (handle := replacements.get(node, node)) in common:
                sharers[handle].append(accessor)
    widened: dict[Accessor, Accessor] = {}
    for same in sharers.values():
        place = frozenset[Module]().union(*(accessor.place for accessor in same))
        widened |= {accessor: replace(accessor, place=place) for accessor in same}
    return {binary: [widened.get(a, a) for a in same] for binary, same in found.items()}
