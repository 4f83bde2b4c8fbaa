from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from linkcheck.analysis.device_state import Usage, usage
from linkcheck.analysis.evidence import at_most_a_few, sources
from linkcheck.analysis.libraries import Library, Pair, libraries, no_call_graph, pairs
from linkcheck.analysis.private_state import external_variables
from linkcheck.model import names
from linkcheck.model.coverage import Gap
from linkcheck.model.findings import Evidence, Finding, Severity
from linkcheck.model.rule import Context, Explanation, Rule
from linkcheck.model.symptoms import Symptom
from linkcheck.model.wording import count, some

_REGISTER = "__cudaRegisterLinkedBinary_"
_FIX = (
    "device-link the shared code once, into one library together with the kernels that use it; in"
    " CMake, set CUDA_RESOLVE_DEVICE_SYMBOLS on that library alone"
)


class _Fault(NamedTuple):
    severity: Severity
    library: Library
    other: Library
    variable: str
    effect: str


def check(context: Context) -> Iterator[Finding | Gap]:
    for pair in pairs(libraries(context)):
        exports = pair.second.host.symbols.exports
        ours, theirs = (external_variables(each.binary) for each in pair[:2])
        variables = sorted(ours.keys() & theirs.keys())
        if registrations := [
            name
            for name in pair.common_symbols()
            if name.startswith(_REGISTER) and exports[name].is_preemptible
        ]:
            yield _interposed(pair, registrations, variables)
        elif variables:
            yield from _split_state(pair, variables)


def _interposed(pair: Pair, registrations: list[str], variables: list[str]) -> Finding:
    files = sorted(set(filter(None, map(names.source_file, registrations))))
    if pair.is_dependency:
        severity, when = Severity.ERROR, ""
    elif pair.is_kept_apart:
        severity, when = Severity.NOTE, " if Python uses RTLD_GLOBAL"
    else:
        severity = Severity.ERROR if pair.common_user else Severity.WARNING
        when = f" if {pair.first.name} is loaded first"
    subject = registrations[0] if len(registrations) == 1 else f"{_REGISTER}*"
    return Finding(
        rule=RULE.name,
        severity=severity,
        message=f"the library's launches fail{when}: both it and {pair.first.name} device-link"
        f" {some(files) or count(len(registrations), 'source file')}",
        path=pair.second.binary.path,
        identity=(pair.first.name,),
        evidence=(
            Evidence(subject, "exported by both, so the first library's runs twice"),
            *at_most_a_few((_line(name, "each has a copy") for name in variables), noun="variable"),
        ),
        fix=f"{_FIX}. If each may keep its own state, link both with -Xlinker=-Bsymbolic",
        sources=tuple(files),
    )


def _split_state(pair: Pair, variables: list[str]) -> Iterator[Finding | Gap]:
    first, second = pair.first, pair.second
    if not (first.host.calls and second.host.calls):
        yield from (no_call_graph(e.binary, RULE.name) for e in (first, second) if not e.host.calls)
        return
    faults, written, gaps = list[_Fault](), [], list[Gap]()
    for name in variables:
        ours = usage(first, first.host.calls, second, name)
        theirs = usage(second, second.host.calls, first, name)
        if ours.has_writer or theirs.has_writer:
            written.append(name)
            faults += _faults(pair, name, ours, theirs)
            gaps += _gaps(pair, name, ours, theirs)
    if faults:
        worst = min(faults, key=lambda fault: fault.severity.rank)
        yield _finding(worst, [f.variable for f in faults if f.library is worst.library])
    elif written:
        copies = f"the library has its own copy of `{names.demangle(written[0])}`"
        yield _finding(_Fault(Severity.NOTE, second, first, written[0], copies), written)
        yield from gaps


def _gaps(pair: Pair, variable: str, first: Usage, second: Usage) -> Iterator[Gap]:
    sides = (pair.first, first), (pair.second, second)
    for (library, own), (other, theirs) in () if pair.is_kept_apart else permutations(sides):
        if own.is_one_sided and own.may_write.own and not own.surely_writes and theirs.may_write:
            reason = (
                f"the address of `{names.demangle(variable)}` could not be followed, so the library"
                f" may expect what {other.name} writes to its own copy"
            )
            yield Gap(library.binary.path, reason, RULE.name)


def _faults(pair: Pair, variable: str, first: Usage, second: Usage) -> Iterator[_Fault]:
    name, are_together = names.demangle(variable), pair.is_dependency or pair.common_user
    sides = (pair.first, first), (pair.second, second)
    for (library, own), (other, theirs) in permutations(sides):
        if own.reads.own and not own.may_write and (theirs.may_write or not pair.is_kept_apart):
            severity = Severity.ERROR if theirs.may_write and are_together else Severity.WARNING
            effect = f"the library reads a copy of `{name}` that it never writes"
            yield _Fault(severity, library, other, variable, effect)
        # A write that has no reader in its own library is meant for what the other does.
        is_untraced = own.may_write.own and not own.surely_writes
        if is_untraced and theirs.surely_writes and not theirs.may_read and not pair.is_kept_apart:
            effect = f"the library uses a copy of `{name}` that it is not seen to write"
            yield _Fault(Severity.WARNING, library, other, variable, effect)
        may_come_later = library is pair.second or not pair.is_dependency
        writes_there = own.may_write.through_other and own.may_read.own
        reads_there = own.may_read.through_other and own.may_write.own
        if (writes_there or reads_there) and may_come_later and not pair.is_kept_apart:
            is_always = bool(own.reads) and not (own.may_read.own and own.may_write.own)
            severity = Severity.ERROR if is_always and pair.is_dependency else Severity.WARNING
            verb = "write" if writes_there else "read"
            effect = f"the library's calls can {verb} the copy of `{name}` in {other.name}"
            yield _Fault(severity, library, other, variable, effect)


def _finding(fault: _Fault, variables: list[str]) -> Finding:
    copies = [external_variables(fault.library.binary)[name] for name in dict.fromkeys(variables)]
    lines = (_line(c.variable.name, f"in {c.module.label}, and each has a copy") for c in copies)
    files = dict.fromkeys(copy.module.label for copy in copies)
    theirs = {module.label for module in fault.other.binary.modules}
    code = some(files) if theirs.issuperset(files) else "a definition of it"
    return Finding(
        rule=RULE.name,
        severity=fault.severity,
        message=f"{fault.effect}: both it and {fault.other.name} device-link {code}",
        path=fault.library.binary.path,
        identity=(fault.other.name,),
        evidence=tuple(at_most_a_few(lines, noun="variable")),
        fix=_FIX,
        sources=sources(copy.module for copy in copies),
    )


def _line(variable: str, detail: str) -> Evidence:
    return Evidence(names.demangle(variable), detail, (names.stable_name(variable),))


RULE = Rule(
    name="duplicated-device-link",
    summary="The same `-rdc` code is device-linked into two binaries of one process.",
    check=check,
    can_cause=(
        Symptom.WRONG_VALUES,
        Symptom.INVALID_DEVICE_FUNCTION,
        Symptom.INVALID_HANDLE,
        Symptom.INVALID_SYMBOL,
    ),
    explanation=Explanation(
        finds="""
Two binaries that are given together and have each device-linked the same relocatable code, usually
a static library. One finding for each pair.

| Severity | When |
|---|---|
| warning | Both export its `__cudaRegisterLinkedBinary_*` |
| warning | One reads an external device variable of that code, and never calls what writes it |
| warning | Both export a host function that writes or reads it, so one uses both copies |
| error | One of those, where one binary needs the other or a third needs both |
| warning | Never an error: one only writes it, and the other's use of its own copy is untraced |
| note | Each writes its own copy of the variable, or Python keeps the registrations apart |
""",
        why="""
The device link never crosses a shared library, so each binary gets its own copy of every device
variable: what one sets up, the other's kernels read as zeros. And each link makes a registration
function of the same name. The dynamic linker binds both binaries to the first, so the second never
completes its registration, and its launches fail.
""",
        before="""
nvcc -shared core.o libstate.a -o libcore.so
nvcc -shared comm.o libstate.a -o libcomm.so
""",
        after="""
nvcc -shared core.o comm.o libstate.a -o libcore.so
""",
        cannot_see="""
Binaries that were not given. How they are loaded: two that are each opened with `RTLD_LOCAL` keep
their own registrations. Whether two copies that are both written were meant to be one.
""",
    ),
)
