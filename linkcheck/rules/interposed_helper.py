from collections.abc import Iterator
from functools import partial

from linkcheck.analysis.between_libraries import shared_state, verdicts_between
from linkcheck.analysis.conflict_wording import file_names, reported, variable_line
from linkcheck.analysis.conflicts import Cause, Verdict
from linkcheck.analysis.evidence import bare_name, sources, symbol_lines
from linkcheck.analysis.internal_linkage import cured_by_static
from linkcheck.analysis.libraries import Pair, libraries, no_call_graph, pairs
from linkcheck.analysis.routes import Route
from linkcheck.analysis.sides import Risk
from linkcheck.model import names
from linkcheck.model.coverage import Gap
from linkcheck.model.findings import Finding
from linkcheck.model.rule import Context, Explanation, Rule
from linkcheck.model.symptoms import Symptom


def check(context: Context) -> Iterator[Finding | Gap]:
    for pair, verdict in verdicts_between(context):
        if verdict.cause is Cause.OTHER_LIBRARY:
            yield from reported(pair.second.binary, [verdict], RULE.name, partial(_finding, pair))
    at_risk = (pair for pair in pairs(libraries(context)) if shared_state(pair))
    for library in dict.fromkeys(one for pair in at_risk for one in (pair.first, pair.second)):
        if library.host.calls is None:
            yield no_call_graph(library.binary, RULE.name)


def _finding(pair: Pair, verdict: Verdict) -> Finding:
    own = frozenset(pair.second.binary.modules)
    crossing = [route for route in verdict.routes if route.file in own and not route.place <= own]
    shared = list(filter(None, map(_shared_symbol, crossing)))
    files = {route.file for route in crossing}
    calls = "the library's calls" + (f" to `{bare_name(shared[0])}`" if shared else "")
    verb = "write" if crossing[0].accessor.may_write else "read"
    finding = Finding(
        rule=RULE.name,
        severity=verdict.severity,
        message=f"{calls} {'' if verdict.risk is Risk.CERTAIN else 'may '}{verb} the copy of"
        f" `{names.demangle(verdict.symbol)}` in {pair.first.name}, and not its own",
        path=pair.second.binary.path,
        identity=(verdict.symbol,),
        evidence=(
            *symbol_lines(shared, "exported by both"),
            variable_line(verdict, f"{file_names(files)} has a copy of its own"),
        ),
        fix="make the function `static`, with its inline and template callers; or build with"
        " -Xcompiler=-fvisibility=hidden",
        flags=("-Xcompiler=-fvisibility=hidden",),
        sources=sources(files),
    )
    return cured_by_static(finding, pair.second.binary)


def _shared_symbol(route: Route) -> str | None:
    return route.helper.function.name if route.helper else route.accessor.kernel


RULE = Rule(
    name="interposed-helper",
    summary="Libraries export one inline host function that uses each library's private state.",
    check=check,
    can_cause=(Symptom.WRONG_VALUES, Symptom.ILLEGAL_ADDRESS),
    explanation=Explanation(
        finds="""
A host function, vtable or table of functions that two of the libraries given both export, and that
leads to a private device variable which the second library also uses in another way. One finding
for each variable: it can be an error if one library needs the other, and is otherwise a warning.
Between libraries that share a CUDA runtime, a kernel's launcher counts as such a function. So does
that of an exported inline kernel with CUDA 13, whose stub keeps one handle for the whole process.
""",
        why="""
This is `merged-helper`, with the dynamic linker doing the merging. Both libraries call the first
one's function, which acts on the first one's variable. It makes no difference whether they share a
CUDA runtime.
""",
        before="""
// In a header that two libraries include
static __constant__ int c_offset;
inline void upload_offset(int value) { cudaMemcpyToSymbol(c_offset, &value, sizeof value); }
""",
        after="""
static __constant__ int c_offset;
static void upload_offset(int value) { cudaMemcpyToSymbol(c_offset, &value, sizeof value); }
""",
        cannot_see="""
Libraries that were not given. How they are loaded: two that are each opened with `RTLD_LOCAL` do
not interpose.
""",
    ),
)
