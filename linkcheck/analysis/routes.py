"""Which copy of a private variable each source file's reads and writes reach."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from linkcheck.analysis.accessors import Accessor, Place, accessors
from linkcheck.analysis.callers import Callers, Node
from linkcheck.analysis.file_reach import FileReach
from linkcheck.analysis.interposition import hidden, interposed, with_common_handles
from linkcheck.model import names
from linkcheck.model.binary import Binary, Module
from linkcheck.model.device import Access
from linkcheck.model.host import Binding, Function


class Intent(IntEnum):
    """How sure it is that a source file's code means that file's own copy."""

    ORDINARY = 0  # It means another's: it calls a function that another source file defines.
    UNKNOWN = 1  # The function is hidden or stripped, and no longer shows whether it was inline.
    LIKELY = 2  # The same, but the caller has an unused copy of the kernel that it launches.
    SURE = 3


class Helper(NamedTuple):
    """The first function on a route that came from another source file."""

    function: Function
    home: Module | None
    is_called_at_home: bool  # Its own file calls it too.
    is_interposed: bool  # It is another library's.


class Route(NamedTuple):
    """One way in which a source file's code comes to an accessor."""

    file: Module
    accessor: Accessor
    helper: Helper | None = None
    intent: Intent = Intent.SURE
    is_certain: bool = True  # Both that the code runs, and that it uses this variable.
    is_for_others: bool = False  # It starts only in functions that other source files call.

    @property
    def place(self) -> Place:
        return self.accessor.place


def routes(symbol: str, *libraries: Binary) -> list[Route]:
    """`libraries` are in the order in which the dynamic linker searches them."""
    replacements = dict(interposed(*libraries))
    apart = {binary: list(accessors(binary, symbol).found) for binary in libraries}
    found, without_host_code = with_common_handles(apart, replacements), []
    callers = Callers(is_interposed=bool(replacements))
    for binary, same in found.items():
        if calls := binary.host and binary.host.calls:
            files = [copy.module for copy in binary.private_variables[symbol]]
            callers.add(binary, calls, files, same)
        without_host_code += [
            accessor for accessor in same if accessor.address is None or not calls
        ]
    for replaced, by in replacements.items():
        callers.interpose(replaced, by)
    for export in hidden(*libraries):
        callers.hide(export)
    followed = list(_follow(callers))
    if not followed:  # Nothing is seen to call any of this code, so judge it as if all were called.
        callers.call_everything()
        followed = list(_follow(callers))

    # A merged launcher that only another library could call is still each of its modules' own.
    uncalled = [
        a
        for n in callers.direct
        if n in callers.possibly_called
        for a in callers.members(callers.direct[n])
    ]
    if not any(route.accessor.may_write for route in followed):
        uncalled += (
            a for binary, same in found.items() for a in same if _is_lone_writer(binary, a)
        )
    routed = {*without_host_code, *(route.accessor for route in followed)}
    return [
        *followed,
        *_from_own_modules(without_host_code, is_running=True),
        *_from_own_modules(
            (a for a in dict.fromkeys(uncalled) if a not in routed), is_running=False
        ),
    ]


def _is_lone_writer(binary: Binary, accessor: Accessor) -> bool:
    """A kernel that only one file has shows what was meant, even if nothing launches it."""
    modules = binary.kernels.get(names.stable_name(accessor.kernel or ""), ())
    return accessor.access is Access.WRITE and len(modules) == 1


def _from_own_modules(every: Iterable[Accessor], *, is_running: bool) -> Iterator[Route]:
    for accessor in every:
        for module in sorted(accessor.place, key=lambda module: module.number):
            yield Route(module, accessor, is_certain=is_running and _is_certain(accessor))


def _is_certain(accessor: Accessor) -> bool:
    return accessor.use is None or accessor.use.is_certain


def _follow(callers: Callers) -> Iterator[Route]:
    nodes = defaultdict(list)
    for node, file in callers.files.items():
        if file and node in callers.possibly_called:
            nodes[file].append(node)
    for file in callers.binaries:
        reach = FileReach(callers, file, nodes[file])
        every = chain(_direct(callers, file, reach), _through_helpers(callers, file, reach))
        yield from (route for route in every if file.shares_a_gpu_with(route.accessor.copy.module))


def _direct(callers: Callers, file: Module, reach: FileReach) -> Iterator[Route]:
    guessed = set(callers.members(reach.running.direct & ~reach.without_guesses.direct))
    for_others = set(callers.members(reach.running.direct & ~reach.unasked.direct))
    for accessor in callers.members(reach.possible.direct):
        intent = Intent.SURE if file in accessor.place else Intent.ORDINARY
        intent = min(intent, Intent.LIKELY) if accessor in guessed else intent
        is_certain = accessor in reach.certain and _is_certain(accessor)
        yield Route(file, accessor, None, intent, is_certain, accessor in for_others)


def _through_helpers(callers: Callers, file: Module, reach: FileReach) -> Iterator[Route]:
    launched = {names.stable_name(accessor.kernel) for accessor in reach.certain if accessor.kernel}
    for node, table in sorted(reach.possible.foreign.items(), key=lambda item: item[0].address):
        helper = _helper(callers, node, table, callers.binaries[file])
        inline = set(callers.members(callers.inline_reach[node]))
        is_running = node in reach.running.foreign
        sure = set(callers.members(callers.sure_reach[node] if is_running else 0))
        for accessor in callers.members(callers.reach[node] & ~reach.possible.direct):
            intent = _intent(file, helper, accessor, launched, is_inline=accessor in inline)
            is_certain = (
                accessor in sure and _is_certain(accessor) and not reach.may_have_inlined(accessor)
            )
            is_for_others = node not in reach.unasked.foreign
            yield Route(file, accessor, helper, intent, is_certain, is_for_others)


def _helper(callers: Callers, node: Node, table: Node | None, binary: Binary) -> Helper:
    home = callers.files[node]
    is_called_at_home = home in callers.calling_files(node)
    function = callers.function(node)
    if table and function.binding is not Binding.WEAK:
        function = callers.function(table)
    return Helper(function, home, is_called_at_home, node.binary is not binary)


def _intent(
    file: Module, helper: Helper, accessor: Accessor, launched: set[str], *, is_inline: bool
) -> Intent:
    if helper.is_interposed:
        return Intent.SURE
    kernel = accessor.kernel and names.stable_name(accessor.kernel)
    # A file that had its own definition of the function has the kernel that it launches too.
    lacks_the_kernel = kernel and kernel not in file.stable_kernels
    if lacks_the_kernel or not is_inline or helper.home not in accessor.place:
        return Intent.ORDINARY
    name, binding = helper.function.name, helper.function.binding
    if binding is Binding.STRONG:
        return Intent.ORDINARY
    if name and "<" in names.qualified_name(name):
        # A template that its own file never calls may be an explicit instantiation.
        return Intent.SURE if helper.is_called_at_home else Intent.UNKNOWN
    if binding is not Binding.UNKNOWN:
        return Intent.SURE
    if not kernel or kernel in launched or not helper.is_called_at_home:
        return Intent.UNKNOWN
    # A file seldom instantiates a template kernel but to launch it. If nothing does, the function
    # that did was dropped for another file's.
    return Intent.SURE if names.is_template(kernel) else Intent.LIKELY
