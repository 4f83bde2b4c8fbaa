from collections.abc import Iterator

from linkcheck.analysis.evidence import at_most_a_few, sources
from linkcheck.analysis.merging import device_links
from linkcheck.analysis.private_state import host_access, uses
from linkcheck.analysis.routes import routes
from linkcheck.model import names
from linkcheck.model.binary import Binary, Copy
from linkcheck.model.device import Space
from linkcheck.model.findings import Evidence, Finding, Severity
from linkcheck.model.grouping import group_by
from linkcheck.model.host import HostAccess
from linkcheck.model.rule import Context, Explanation, Rule
from linkcheck.model.symptoms import Symptom
from linkcheck.model.wording import some

_FLAG = "-Xnvlink=--ignore-host-info"


def check(context: Context) -> Iterator[Finding]:
    for binary in context.binaries:
        if lost := list(_lost_copies(binary)):
            yield _finding(binary, lost)


def _lost_copies(binary: Binary) -> Iterator[Copy]:
    """Those that lie past the end of a device link's constant memory, and that something uses."""
    for link in device_links(binary):
        for name, variable in link.variables.items():
            if variable.is_cut_off and variable.space is Space.CONSTANT:
                owner = next((m for m in binary.source_modules if name in m.variables), link)
                copy = Copy(owner, variable)
                is_read = any(use.is_certain for use in uses(Copy(link, variable)))
                if is_read or host_access(binary, copy) is not HostAccess.NONE:
                    yield copy


def _is_reached(binary: Binary, copy: Copy) -> bool:
    """Where functions are merged, the code that uses a private copy may never run."""
    symbol = names.stable_name(copy.variable.name)
    return symbol not in binary.private_variables or any(
        route.is_certain and route.place == {copy.module} for route in routes(symbol, binary)
    )


def _finding(binary: Binary, lost: list[Copy]) -> Finding:
    by_symbol = group_by(lost, lambda copy: names.stable_name(copy.variable.name))
    lines = (
        Evidence(
            names.demangle(symbol),
            f"in {some(copy.module.label for copy in copies)} it lies past the end",
            (symbol,),
        )
        for symbol, copies in by_symbol.items()
    )
    variables = some(f"`{names.demangle(symbol)}`" for symbol in by_symbol)
    is_reached = any(_is_reached(binary, copy) for copy in lost)
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR if is_reached else Severity.WARNING,
        message=f"the device link left no room in constant memory for {variables}, so an upload"
        ' fails with "invalid argument" and the initial value is lost',
        path=binary.path,
        identity=(),
        evidence=tuple(at_most_a_few(lines, noun="variable")),
        fix=f"pass {_FLAG} to the device link",
        flags=(_FLAG,),
        sources=sources(copy.module for copy in lost),
    )


RULE = Rule(
    name="truncated-constants",
    summary="The device link cut constant memory short of a variable that is used.",
    check=check,
    can_cause=(Symptom.INVALID_ARGUMENT, Symptom.WRONG_VALUES),
    explanation=Explanation(
        finds="""
A `__constant__` variable that a kernel or host code uses, and that the output of the device link
places past the end of its constant memory. It is an error, or a warning if that code is not seen to
be called.
""",
        why=f"""
With `-rdc=true`, nvlink drops the variables that it believes nothing uses. In CUDA 12.8 and 13.0 it
can shorten constant memory by the size of one source file's private `__constant__` variable, and
still lay out all of them. The last ones then have no memory: `cudaMemcpyToSymbol` fails with
"invalid argument", and their initial values are not in the binary. `{_FLAG}`
turns the dropping off.
""",
        before="""
nvcc -rdc=true -shared first.o second.o
""",
        after=f"""
nvcc -rdc=true -shared first.o second.o {_FLAG}
""",
        cannot_see="""
Objects and static libraries, whose device link is still to come.
""",
    ),
)
