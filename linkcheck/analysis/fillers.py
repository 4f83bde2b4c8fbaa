"""The kernels that fill a private variable for other kernels, or the host, to read."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from functools import cache
from itertools import chain
from typing import NamedTuple

from linkcheck.analysis.accessors import accessors
from linkcheck.analysis.private_state import Use, host_access, uses
from linkcheck.model import names
from linkcheck.model.binary import Binary, Copy, Module
from linkcheck.model.device import Access, Space
from linkcheck.model.findings import template_identity
from linkcheck.model.host import Fillers, HostAccess

# A template can have thousands of instantiations, each in one source file. Past this many, the
# first is followed for all.
_FEW_INSTANTIATIONS = 8
# A few kernels that all write may be one that resets and others that add. More keep a shared log.
_FEW_WRITERS = 8
_MAY_DOWNLOAD = (HostAccess.READ, HostAccess.UNTRACED)


class _Verdict(NamedTuple):
    access: Access
    is_own: bool  # False if it is that of another instantiation.


def filling_kernels(
    binary: Binary, copies: Iterable[Copy], left_out: Mapping[Module, Container[str]] | None = None
) -> dict[Copy, Fillers]:
    """For those of one variable's copies that have any."""

    @cache
    def kernels_may_write(symbol: str) -> bool:
        return any(a.kernel and a.may_write for a in accessors(binary, symbol).found)

    users: dict[Copy, list[Use]] = {}
    for copy in copies:
        variable = copy.variable
        # Most variables with an initial value are tables, which are not worth a search.
        if variable.space is not Space.CONSTANT and (
            variable.starts_zero or kernels_may_write(names.stable_name(variable.name))
        ):
            skipped = left_out[copy.module] if left_out else ()
            own = uses(copy, (k for k in copy.module.registration.launchers if k not in skipped))
            if len(own) > 1 or (own and host_access(binary, copy) in _MAY_DOWNLOAD):
                users[copy] = own
    verdicts = _verdicts(list(chain(*users.values())))
    found = {copy: _fillers(own, verdicts) for copy, own in users.items()}
    return {copy: fillers for copy, fillers in found.items() if fillers.sure or fillers.possible}


def _fillers(users: list[Use], verdicts: Mapping[str, _Verdict]) -> Fillers:
    launchers: dict[_Verdict, set[int]] = defaultdict(set)
    for use in users:
        launcher = use.copy.module.registration.launchers[use.kernel]
        launchers[verdicts[names.stable_name(use.kernel)]].add(launcher.address)
    if len(users) > _FEW_WRITERS and all(verdict.access is Access.WRITE for verdict in launchers):
        return Fillers()
    untraced = launchers[_Verdict(Access.UNTRACED, is_own=True)]
    return Fillers(
        sure=frozenset(launchers[_Verdict(Access.WRITE, is_own=True)]),
        possible=frozenset(launchers[_Verdict(Access.WRITE, is_own=False)] | untraced),
    )


def _verdicts(users: list[Use]) -> dict[str, _Verdict]:
    """By stable name. A kernel that several source files have is followed in one of them."""
    files = Counter(names.stable_name(use.kernel) for use in users)
    instantiations = Counter(map(template_identity, files))
    found: dict[str, _Verdict] = {}
    first: dict[str, Access] = {}  # By template.
    for use in users:  # They come a module at a time, and each image has to be read again.
        name = names.stable_name(use.kernel)
        template, code = template_identity(name), use.images[0].code
        if name in found:
            continue
        is_one_of_many = files[name] == 1 and instantiations[template] > _FEW_INSTANTIATIONS
        if is_one_of_many and template in first:
            found[name] = _Verdict(first[template], is_own=False)
        else:
            access = code.access(use.kernel, use.copy.variable.name) if code else Access.UNTRACED
            found[name] = _Verdict(access, is_own=True)
            first.setdefault(template, access)
    return found
