"""What a library does with its copy of an -rdc variable that another has device-linked too."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from linkcheck.analysis.interposition import offsets
from linkcheck.analysis.libraries import Library
from linkcheck.analysis.merging import device_links
from linkcheck.analysis.private_state import external_variables
from linkcheck.model.binary import Binary
from linkcheck.model.device import Access, Space, Variable
from linkcheck.model.grouping import group_by
from linkcheck.model.host import Binding, CallGraph, Export, Fillers, HostAccess

_MAX_TRACED_KERNELS = 16  # Any more may write, for all that is known.
_INLINE = (Binding.WEAK, Binding.UNIQUE)
_ON_HOST = {HostAccess.WRITE: Access.WRITE, HostAccess.UNTRACED: Access.UNTRACED}


class Ways(NamedTuple):
    """By which ways the library's own code comes to some accessors."""

    own: bool
    through_other: bool  # By a function, table or shadow that gives way to the other library's.

    def __bool__(self) -> bool:
        return self.own or self.through_other


class Usage(NamedTuple):
    has_writer: bool  # Which it may never call.
    reads: Ways
    may_read: Ways  # With the untraced uses.
    may_write: Ways
    surely_writes: bool
    is_one_sided: bool  # It starts as zeros, and at most one kernel, or the host, surely uses it.


class _Use(NamedTuple):
    function: int
    access: Access
    handle: int  # The shadow or launcher by which it names the variable or its kernel.
    is_launch: bool = False


def usage(library: Library, calls: CallGraph, other: Library, name: str) -> Usage:
    uses = list(_uses(library, calls, name))
    ours, theirs = library.host.symbols.exports, other.host.symbols.exports
    both = ours.keys() & theirs.keys()
    shared = _nodes(ours[symbol] for symbol in both)
    replaced = _nodes(ours[s] for s in both if ours[s].gives_way_to(theirs[s]))
    variable = external_variables(library.binary)[name].variable
    is_managed = variable.space is Space.MANAGED

    def is_common(use: _Use) -> bool:
        """A runtime knows only the handles that were registered with it. But the shadow of a
        managed variable is a pointer, which every runtime sets to its own copy."""
        is_pointer = is_managed and not use.is_launch
        is_alone = library.host.symbols.has_static_runtime and not is_pointer
        return use.handle in replaced and not is_alone

    def is_called(function: int) -> bool:
        """From outside. The `shared` exports came with the variable and are not the library's own:
        a program that calls one gets only one library's."""
        is_exported = calls.function(function).binding is not Binding.UNKNOWN
        return calls.is_entry(function) or (is_exported and function not in shared)

    def ways(*accesses: Access) -> Ways:
        chosen = [use for use in uses if use.access in accesses]
        own = {use.function for use in chosen if not is_common(use)}
        foreign = {use.function for use in chosen if is_common(use)}
        direct = set(_above(calls, own, stops=replaced))
        beyond = _above(calls, foreign | direct & replaced, stops=set())
        # Either library's copy may serve a launcher or a managed variable's shadow that they share.
        either = {u.function for u in chosen if is_common(u) and (u.is_launch or is_managed)}
        here = (direct - replaced).union(_above(calls, either, stops=set()))
        return Ways(any(map(is_called, here)), any(map(is_called, beyond)))

    def is_writer(use: _Use) -> bool:
        """Kernels often pass on the address of a table, but the host seldom wants one to read."""
        is_table = use.is_launch and not variable.starts_zero
        return use.access >= (Access.WRITE if is_table else Access.UNTRACED)

    def is_surely_called(function: int) -> bool:
        """An inline function is exported too, wherever the compiler left a copy of it."""
        return is_called(function) and calls.function(function).binding not in _INLINE

    called = (
        handle
        for handle, same in group_by(uses, lambda use: use.handle).items()
        if any(map(is_surely_called, _above(calls, {use.function for use in same}, stops=set())))
    )
    return Usage(
        has_writer=any(map(is_writer, uses)),
        reads=ways(Access.READ),
        may_read=ways(Access.READ, Access.UNTRACED),
        may_write=ways(Access.WRITE, Access.UNTRACED),
        surely_writes=bool(ways(Access.WRITE)),
        is_one_sided=variable.starts_zero and len(list(islice(called, 2))) < 2,
    )


def linked_fillers(binary: Binary, variable: Variable) -> Fillers:
    """The launchers of the kernels that write it."""
    kernels = dict(_kernel_accesses(binary, variable))
    writers = {launcher for launcher, access in kernels.items() if access is Access.WRITE}
    untraced = {launcher for launcher, access in kernels.items() if access is Access.UNTRACED}
    return Fillers(sure=frozenset(writers), possible=frozenset(untraced))


def _uses(library: Library, calls: CallGraph, name: str) -> Iterator[_Use]:
    copy = external_variables(library.binary)[name]
    if shadow := copy.shadow:
        for function, access in library.host.accessors(shadow):
            yield _Use(function, _ON_HOST.get(access, Access.READ), shadow.address)
    kernels = dict(_kernel_accesses(library.binary, copy.variable))
    for launcher, functions in calls.launching(kernels).items():
        yield from (_Use(function, kernels[launcher], launcher, True) for function in functions)


def _nodes(exports: Iterable[Export]) -> set[int]:
    return {export.address + at for export in exports for at in offsets(export)}


def _kernel_accesses(binary: Binary, variable: Variable) -> Iterator[tuple[int, Access]]:
    """By launcher. The newest image stands for all, since a library can have thousands of users."""
    launchers = {k: v.address for m in binary.modules for k, v in m.registration.launchers.items()}
    for link in device_links(binary):
        decoded = {image.architecture: image.code for image in link.images if image.code}
        if not decoded:
            continue
        code = decoded[max(decoded)]
        for index, kernel in enumerate(sorted(code.users(variable.name) & launchers.keys())):
            if variable.space is Space.CONSTANT:
                yield launchers[kernel], Access.READ
            elif index < _MAX_TRACED_KERNELS:
                yield launchers[kernel], code.access(kernel, variable.name)
            else:
                yield launchers[kernel], Access.UNTRACED


def _above(calls: CallGraph, functions: set[int], stops: set[int]) -> Iterator[int]:
    """The functions, and all that lead to them other than through one of `stops`."""
    seen, level = set(functions), functions
    while level:
        yield from level
        level = set().union(*calls.users(level - stops).values()) - seen
        seen |= level
