"""The code through which launchers and shadows pass on their way to the runtime.

Both are only handles, and mean nothing to any runtime but the one that they were registered with.
"""

from collections.abc import Collection

from linkcheck.model.host import HandleCode
from linkcheck.recover.host.references import References
from linkcheck.recover.host.registrations import RegistrationWalk
from linkcheck.recover.host.runtime import TAKE_A_KERNEL, TAKE_A_SYMBOL, Runtime

_MAX_HELPER_DEPTH = 6


def handle_code(references: References, runtime: Runtime, walk: RegistrationWalk) -> HandleCode:
    def helpers(suppliers: set[int], api: Collection[str]) -> frozenset[int]:
        """The functions between those that supply a handle and the runtime."""
        suppliers = suppliers - walk.functions - walk.launchers
        complete = suppliers | references.callers(walk.launchers) | walk.launchers
        generic, level = set[int](), runtime.functions(*api)
        for _ in range(_MAX_HELPER_DEPTH):
            level = references.callers(level) - complete - generic
            generic |= level
        found, level = set[int](), suppliers
        while level:
            level = set().union(*map(references.callees, level)) & generic - found
            found |= level
        return frozenset(found)

    naming = references.mentioners(walk.launchers)
    using = runtime.leading_to(*TAKE_A_KERNEL) | walk.functions
    getters, level = set[int](), naming
    while level := level - using - getters:
        getters |= level
        level = references.callers(level)
    words = references.pointers.to(walk.launchers | getters).sites.tolist()
    shadows = [shadow.address for m in walk.modules.values() for shadow in m.shadows.values()]
    return HandleCode(
        launch_helpers=helpers(naming | references.callers(getters), TAKE_A_KERNEL),
        symbol_helpers=helpers(
            references.mentioners(shadows), (*TAKE_A_SYMBOL, "cudaGetSymbolAddress")
        ),
        launcher_sources=frozenset([*getters, *words]),
    )
