"""An "already done" flag that the files of one binary share, while each has its own state."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from linkcheck.analysis.accessors import accessors, may_be_written
from linkcheck.analysis.evidence import bare_name, function_label, sources
from linkcheck.analysis.fillers import filling_kernels
from linkcheck.analysis.internal_linkage import cured_by_static
from linkcheck.analysis.libraries import no_call_graph
from linkcheck.analysis.private_state import duplicated_state, host_access
from linkcheck.model import names
from linkcheck.model.binary import Binary, Copy
from linkcheck.model.coverage import Gap
from linkcheck.model.findings import Evidence, Finding, Severity
from linkcheck.model.host import Fillers, Guard, HostAccess
from linkcheck.model.wording import count, some

_MAX_USERS = 16  # Of one copy. With more, only a flag that guards a writer is looked for.


def flags_across_files(binary: Binary, rule: str) -> Iterator[Finding | Gap]:
    reported, gaps = set(), {}
    for symbol, copies in duplicated_state(binary):
        fillers = _fillers(binary, symbol, copies)
        if len(fillers) < 2 or binary.host is None:
            continue
        if binary.host.calls is None:
            yield no_call_graph(binary, rule)
            return
        filled = list(fillers)
        for flag, guards, is_overwritten in binary.host.common_flags(list(fillers.values())):
            certain = {index: guard for index, guard in guards.items() if not guard.doubt}
            if len({guard.function for guard in certain.values()}) < 2:
                doubtful = next(guard for guard in guards.values() if guard.doubt)
                gaps[flag or symbol] = undecided(binary, rule, flag, doubtful)
            elif flag is None:  # Only its name tells a header's flag from an ordinary global.
                decides = f"decides if source files fill their `{names.demangle(symbol)}`"
                reason = f"a stripped or thread-local variable {decides}"
                gaps[symbol] = Gap(binary.path, reason, rule)
            elif (name := bare_name(flag)) not in reported:
                reported.add(name)
                finding = _overwritten if is_overwritten else _finding
                yield finding(binary, rule, flag, symbol, [filled[index] for index in certain])
    yield from dict.fromkeys(gaps.values())


def undecided(binary: Binary, rule: str, flag: str | None, guard: Guard) -> Gap:
    calls = binary.host.calls if binary.host else None
    function = function_label(calls.function(guard.function)) if calls else "a function"
    variable = f"the shared variable `{bare_name(flag)}`" if flag else "a shared variable"
    return Gap(binary.path, f"{variable} may guard set-up in {function}, which {guard.doubt}", rule)


def _fillers(binary: Binary, symbol: str, copies: list[Copy]) -> dict[Copy, Fillers]:
    uploaded = {
        copy: Fillers(frozenset([copy.shadow.address]))
        for copy in copies
        if copy.shadow and host_access(binary, copy) is HostAccess.WRITE
    }
    others = [copy for copy in copies if copy not in uploaded]
    users = _handles(binary, symbol)
    found = uploaded | filling_kernels(binary, others, left_out=binary.merged_kernels)
    return {
        copy: found.get(copy, Fillers())._replace(users=users.get(copy, frozenset()))
        for copy in copies
        if copy in found or copy in users
    }


def _handles(binary: Binary, symbol: str) -> Mapping[Copy, frozenset[int]]:
    """The shadows and launchers that reach just one copy. Copies that nothing writes are equal."""
    found = defaultdict(set)
    for accessor in accessors(binary, symbol).found if may_be_written(binary, symbol) else ():
        if accessor.handle and not accessor.is_merged:
            found[accessor.copy].add(accessor.handle)
    return {copy: frozenset(same) for copy, same in found.items() if len(same) <= _MAX_USERS}


def _finding(binary: Binary, rule: str, flag: str, symbol: str, copies: list[Copy]) -> Finding:
    name, modules = names.demangle(symbol), [copy.module for copy in copies]
    finding = Finding(
        rule=rule,
        severity=Severity.WARNING,
        message=f"only the first of {count(len(copies), 'source file')} to run sets up its"
        f" `{name}`, with no CUDA error: they share the flag `{bare_name(flag)}`",
        path=binary.path,
        identity=(flag,),
        evidence=(
            Evidence(names.demangle(flag), "one for the whole binary", (flag,)),
            Evidence(
                f"{name} ({count(copies[0].variable.size, 'byte')}, private)",
                f"set up behind that flag in {some(module.label for module in modules)}",
                (symbol,),
            ),
        ),
        fix="make the flag or the function that holds it `static`, like the variable, and so too"
        " its inline and template callers",
        sources=sources(modules),
    )
    return cured_by_static(finding, binary)


def _overwritten(binary: Binary, rule: str, kept: str, symbol: str, copies: list[Copy]) -> Finding:
    name, modules = names.demangle(symbol), [copy.module for copy in copies]
    return Finding(
        rule=rule,
        severity=Severity.WARNING,
        message=f"{count(len(copies), 'source file')} may all use the last one's `{name}`, with no"
        f" CUDA error: each overwrites `{bare_name(kept)}` at start-up",
        path=binary.path,
        identity=(kept,),
        evidence=(
            Evidence(names.demangle(kept), "one for the whole binary", (kept,)),
            Evidence(name, f"private to each of {some(m.label for m in modules)}", (symbol,)),
        ),
        fix=f"make `{bare_name(kept)}` `static`, like the variable that it leads to",
        sources=sources(modules),
    )
