from collections.abc import Iterator
from functools import partial

from linkcheck.analysis.accessors import may_be_written
from linkcheck.analysis.between_libraries import verdicts_within
from linkcheck.analysis.conflict_wording import consequence, file_names, reported, variable_line
from linkcheck.analysis.conflicts import Cause, Verdict, verdicts
from linkcheck.analysis.evidence import function_label, locations, sources, symbol_lines
from linkcheck.analysis.internal_linkage import cured_by_static
from linkcheck.analysis.libraries import no_call_graph
from linkcheck.analysis.private_state import duplicated_state
from linkcheck.analysis.sides import Risk
from linkcheck.model import names
from linkcheck.model.binary import Binary
from linkcheck.model.coverage import Gap
from linkcheck.model.findings import Evidence, Finding
from linkcheck.model.rule import Context, Explanation, Rule
from linkcheck.model.symptoms import Symptom
from linkcheck.model.wording import count, some


def check(context: Context) -> Iterator[Finding | Gap]:
    for binary in context.binaries:
        if any(duplicated_state(binary)) and binary.host and binary.host.calls is None:
            yield no_call_graph(binary, RULE.name)
        ours = verdicts_within(binary, Cause.HELPER, context)
        yield from reported(binary, ours, RULE.name, partial(_finding, binary))
        yield from _unplaced(binary)


def _unplaced(binary: Binary) -> Iterator[Gap]:
    judged = {verdict.symbol for verdict in verdicts(binary) if verdict.risk >= Risk.LIKELY}
    written = [s for s, _ in duplicated_state(binary) if may_be_written(binary, s)]
    unsure = [f"`{names.demangle(symbol)}`" for symbol in written if symbol not in judged]
    if unsure and binary.host and binary.host.calls and binary.host.calls.is_shuffled:
        reason = "their functions are out of the usual order, as when a linker sorts them by name"
        yield Gap(
            binary.path, f"which source files use {some(unsure)} is not known: {reason}", RULE.name
        )


def _finding(binary: Binary, verdict: Verdict) -> Finding:
    helped = verdict.through_merged_helpers
    helpers = list(dict.fromkeys(route.helper.function for route in helped if route.helper))
    callers, homes = {route.file for route in helped}, {r.accessor.copy.module for r in helped}
    detail = f"the linker keeps only the one from {file_names(homes)}, which uses that copy"
    launched = [route.accessor for route in helped if route.accessor.kernel]
    direct = {r.accessor.through for r in verdict.routes if r.accessor.kernel and not r.helper}
    direct -= {accessor.through for accessor in launched}
    evidence = (
        *(
            symbol_lines((helper.name for helper in helpers if helper.name), detail)
            or [Evidence(function_label(helpers[0]), detail, address=helpers[0].address)]
        ),
        *symbol_lines((accessor.through for accessor in launched), "launched by that function"),
        variable_line(verdict, f"its callers in {file_names(callers)} have their own copy"),
        *symbol_lines(direct, "uses the copy of the source file that launches it"),
    )
    affected = callers | homes if verdict.risk is Risk.NONE_TODAY else callers
    finding = Finding(
        rule=RULE.name,
        severity=verdict.severity,
        message=consequence(verdict, count(len(affected), "source file")),
        path=binary.path,
        identity=(verdict.symbol,),
        evidence=evidence,
        fix="make the function `static`, like the variable, and with it every inline or template"
        " function that it calls on the way there or that calls it",
        sources=sources(callers | homes),
        locations=locations((a.copy.module, a.through) for a in launched),
    )
    return cured_by_static(finding, binary)


RULE = Rule(
    name="merged-helper",
    summary="Source files share one inline host function that uses the private state of one.",
    check=check,
    can_cause=(Symptom.WRONG_VALUES, Symptom.ILLEGAL_ADDRESS),
    explanation=Explanation(
        finds="""
An inline or template host function that reaches one source file's copy of a private variable, by a
launch, an upload or a download, and that another source file calls. It may get there through other
functions. Taking its address counts as calling it, so virtual methods, callbacks and tables of
functions are followed. Downloading a device pointer to the variable, or to a device function that
uses it, counts as a use. Asking for a kernel's attributes or occupancy does not. There is one
finding for each variable.

| Severity | When |
|---|---|
| error | A source file reads one copy, and writes only another |
| warning | Each copy has a writer; or the function reaches the right copy only because its source file is linked first; or it may be an ordinary function |
| note | All the variable's users are merged, so every source file uses the first one's copy |

A function that launches a stateless kernel is no finding. Nor is one that fills its copy and
consumes it too, when its callers leave their own copies alone or fill and read them themselves.
""",  # noqa: E501
        why="""
`inline` functions and templates have one definition in the program: the linker keeps one file's and
drops the rest. One that names a `static` variable or kernel means something else in each file,
which breaks the one-definition rule without a diagnostic. Every caller then acts on the first
file's copy.

Making the kernel `static` does not help, and neither do CUDA 13's defaults. The optimiser often
hides the bug by inlining the function, until a debug build or a change in its size.
""",
        before="""
static __constant__ int c_offset;

inline void upload_offset(int value) { cudaMemcpyToSymbol(c_offset, &value, sizeof value); }
""",
        after="""
static __constant__ int c_offset;

static void upload_offset(int value) { cudaMemcpyToSymbol(c_offset, &value, sizeof value); }
""",
        cannot_see="""
A function that is called only through a pointer that other code stored is credited to that code.
One that is called through a `thread_local` pointer, or by ordinary functions that `--icf=all`
folded into one, is taken to be called from every file. If the linker mixed the files' functions,
any file may be the caller, and that is a gap. A hidden or stripped function no longer
shows that it was inline. It is taken to be if the caller has an unused copy of the kernel that it
launches, and is otherwise reported only where the caller's copy lacks a writer or a reader. In a
stripped binary it is known by its address.
""",
    ),
)
