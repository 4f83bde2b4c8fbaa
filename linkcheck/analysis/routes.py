"""Which copy of a private variable each source file's reads and writes reach."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from linkcheck.analysis.accessors import Accessor, Place, accessors
from linkcheck.analysis.callers import Callers, Node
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
    found, callers, without_host_code = with_common_handles(apart, replacements), Callers(), []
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
    for file, binary in callers.binaries.items():
        own, anyone_s = nodes[file], [n for n in callers.unattributed if n.binary is binary]
        called = [node for node in own if node in callers.surely_called]
        running = _reached(callers, file, called)
        direct, foreign = _reached(callers, file, [*own, *anyone_s])
        certain, guessed = set(callers.members(running.direct)), list[Accessor]()
        if callers.guessed_tables:
            firm = _reached(callers, file, called, avoiding=callers.guessed_tables)
            guessed = callers.members(running.direct & ~firm.direct)
        unasked = _unasked(callers, file, called, running)
        for_others = set(callers.members(running.direct & ~unasked.direct))
        launched = {names.stable_name(accessor.kernel) for accessor in certain if accessor.kernel}
        for accessor in callers.members(direct):
            if file.shares_a_gpu_with(accessor.copy.module):
                intent = Intent.SURE if file in accessor.place else Intent.ORDINARY
                intent = min(intent, Intent.LIKELY) if accessor in guessed else intent
                is_certain = accessor in certain and _is_certain(accessor)
                yield Route(file, accessor, None, intent, is_certain, accessor in for_others)
        for node, table in sorted(foreign.items(), key=lambda item: item[0].address):
            helper = _helper(callers, node, table, binary)
            inline = set(callers.members(callers.inline_reach[node]))
            for accessor in callers.members(callers.reach[node] & ~direct):
                if file.shares_a_gpu_with(accessor.copy.module):
                    is_inline = accessor in inline
                    intent = _intent(file, helper, accessor, launched, is_inline=is_inline)
                    is_certain = node in running.foreign and _is_certain(accessor)
                    is_certain = is_certain and not _may_be_inlined(callers, own, accessor, certain)
                    yield Route(
                        file, accessor, helper, intent, is_certain, node not in unasked.foreign
                    )


def _may_be_inlined(
    callers: Callers, own: Sequence[Node], accessor: Accessor, direct: Iterable[Accessor]
) -> bool:
    """An optimiser that sees through a pointer to a function inlines it, but still takes its
    address. The file then has the same access twice, and only its own one runs."""

    def kind(one: Accessor) -> tuple[str, Access]:
        return names.stable_name(one.kernel or ""), one.access

    if kind(accessor) not in map(kind, direct):
        return False
    return all(accessor not in callers.members(callers.called_reach[node]) for node in own)


class _Reached(NamedTuple):
    direct: int  # The accessors that a file reaches without another file's code.
    foreign: Mapping[Node, Node | None]  # That code, with the weak vtable or table that led to it.


def _reached(
    callers: Callers, file: Module, nodes: Sequence[Node], avoiding: Iterable[Node] = ()
) -> _Reached:
    direct, foreign, seen = 0, dict[Node, Node | None](), {*nodes, *avoiding}
    pending: list[tuple[Node, Node | None]] = [(node, None) for node in nodes]
    while pending:
        node, table = pending.pop()
        direct |= callers.direct.get(node, 0)
        for callee in set(callers.callees[node]) - seen:
            seen.add(callee)
            if callers.files[callee] not in (None, file):
                foreign[callee] = table
            else:
                is_inline = callers.function(callee).binding in (Binding.WEAK, Binding.UNIQUE)
                pending.append((callee, table or (callee if is_inline else None)))
    return _Reached(direct, foreign)


def _unasked(callers: Callers, file: Module, called: Sequence[Node], running: _Reached) -> _Reached:
    """What the file reaches without being called by another that has a copy."""
    calling = {node: {callers.files[user] for user in callers.callers[node]} for node in called}
    if all(files <= {None, file} for files in calling.values()):
        return running
    return _reached(callers, file, [node for node in called if calling[node] <= {None}])


def _helper(callers: Callers, node: Node, table: Node | None, binary: Binary) -> Helper:
    home = callers.files[node]
    users = set(callers.callers[node])
    for _ in range(2):  # An object may point at a vtable, which points at the function.
        users.update(*(callers.callers[user] for user in users if callers.files[user] is None))
    is_called_at_home = any(callers.files[user] is home for user in users)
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
