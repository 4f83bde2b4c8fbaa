from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from linkcheck.analysis.accessors import Accessor, accessors, may_be_written
from linkcheck.analysis.between_libraries import verdicts_within
from linkcheck.analysis.conflict_wording import (
    consequence,
    file_names,
    reported,
    variable_line,
)
from linkcheck.analysis.conflicts import Cause, Verdict
from linkcheck.analysis.evidence import (
    at_most_a_few,
    describe_kernels,
    labels,
    locations,
    sources,
    symbol_lines,
)
from linkcheck.analysis.internal_linkage import cured_by_static
from linkcheck.analysis.private_state import duplicated_state
from linkcheck.analysis.sides import Risk
from linkcheck.model import names
from linkcheck.model.binary import Binary, Linkage
from linkcheck.model.coverage import Gap
from linkcheck.model.device import Architecture, Toolkit
from linkcheck.model.findings import Evidence, Finding
from linkcheck.model.rule import Context, Explanation, Rule
from linkcheck.model.symptoms import Symptom
from linkcheck.model.wording import count, some

_STUB_FLAG = "-static-global-template-stub"
_FIRST_WITH_FLAG, _FIRST_WITH_FLAG_ON = Toolkit(12, 8), Toolkit(13, 0)
_CALLERS = "every inline or template function that leads to it"


def check(context: Context) -> Iterator[Finding | Gap]:
    for binary in context.binaries:
        ours = verdicts_within(binary, Cause.LAUNCHER, context)
        yield from reported(binary, ours, RULE.name, partial(_finding, binary))
        for symbol, _ in duplicated_state(binary):
            if may_be_written(binary, symbol) and (untraced := accessors(binary, symbol).untraced):
                reason = f"{untraced:,} kernels are too many to search for a store to it"
                yield Gap(
                    binary.path, f"merged code uses `{names.demangle(symbol)}`; {reason}", RULE.name
                )


def _finding(binary: Binary, verdict: Verdict) -> Finding:
    every = list(dict.fromkeys(route.accessor for route in verdict.routes))
    # Where both sides of a conflict are merged, the wider merge is the one at fault.
    wider = (max(c.written, c.read, key=lambda side: len(side.place)) for c in verdict.conflicts)
    at_fault = {side.place for side in wider}
    merged = [a for a in every if a.is_merged and a.place in at_fault]
    others = [a for a in every if not (a.is_merged and a.place in at_fault)]
    modules = frozenset().union(*{accessor.place for accessor in merged})
    files = count(len(modules), "source file")
    if verdict.risk is Risk.CERTAIN:
        files = f"{len(modules) - 1} of {files}"
    fix = _fix(merged)
    evidence = (
        *at_most_a_few(_merged_lines(merged)),
        variable_line(verdict, f"each source file has its own copy: {file_names(modules)}"),
        *_other_users(others),
        *symbol_lines(
            (
                r.helper.function.name
                for r in verdict.through_merged_helpers
                if r.helper and r.helper.function.name
            ),
            "a host function on the way, which is merged too",
        ),
    )
    finding = Finding(
        rule=RULE.name,
        severity=verdict.severity,
        message=consequence(verdict, files),
        path=binary.path,
        identity=(verdict.symbol,),
        evidence=evidence,
        fix=fix.advice,
        # No flag mends a merged host function.
        flags=() if verdict.through_merged_helpers else fix.flags,
        architectures=labels(_architectures(merged, others)),
        sources=sources(modules),
        locations=locations((a.copy.module, a.through) for a in merged if a.kernel),
    )
    return cured_by_static(finding, binary)


def _architectures(*sides: Sequence[Accessor]) -> set[Architecture]:
    """Those on which both sides use the variable. Host code uses it on all."""
    merged, others = (
        {image.architecture for a in side if a.use for image in a.use.images} for side in sides
    )
    return merged if any(not a.use for a in sides[1]) else merged & others or merged or others


def _merged_lines(merged: Sequence[Accessor]) -> Iterator[Evidence]:
    for label, symbols in describe_kernels(a.through for a in merged if a.kernel):
        same = [a for a in merged if names.stable_name(a.through) in symbols]
        total = max(len(a.place) for a in same)
        if same[0].through == same[0].kernel:
            detail = f"the linker keeps one launcher for {total} source files, so all use one copy"
        else:
            callers = some(label for label, _ in describe_kernels(a.kernel or "" for a in same))
            detail = f"the device link keeps one of its {total} copies; called by {callers}"
        yield Evidence(label, detail, symbols)


def _other_users(others: Sequence[Accessor]) -> Iterator[Evidence]:
    also_merged = {names.stable_name(a.through) for a in others if a.is_merged}
    yield from at_most_a_few(
        Evidence(
            label,
            "uses it too, and is merged over other source files"
            if also_merged.issuperset(symbols)
            else "uses its own source file's copy",
            symbols,
        )
        for label, symbols in describe_kernels(a.through for a in others if a.kernel)
    )
    if on_host := [a.copy.module for a in others if not a.kernel]:
        yield Evidence("host code", f"uses its own source file's copy, in {file_names(on_host)}")


class _Fix(NamedTuple):
    advice: str
    flags: tuple[str, ...] = ()


def _fix(merged: Sequence[Accessor]) -> _Fix:
    if all(names.has_internal_linkage(a.through) for a in merged):
        advice = "link with --icf=safe: identical code folding gave private launchers one address"
        return _Fix(advice, ("-Xlinker=--icf=safe",))
    modules = [module for accessor in merged for module in accessor.place]
    is_kernel = any(a.through == a.kernel for a in merged)
    static = f"make the {'kernel' if is_kernel else 'device function'} `static`, with {_CALLERS}"
    if any(module.linkage is Linkage.RELOCATABLE for module in modules):
        return _Fix(
            f"{static}; or define the variable once and declare it `extern` (this is -rdc code)"
        )
    if not all(names.is_template(a.through) for a in merged):
        return _Fix(f"{static}; {_STUB_FLAG} acts on templates only")
    toolkits = [image.toolkit for module in modules for image in module.images if image.toolkit]
    oldest, flag = min(toolkits, default=None), f"{_STUB_FLAG}=true"
    if oldest and oldest < _FIRST_WITH_FLAG:
        return _Fix(f"{static}; nvcc {oldest} lacks {flag}, which came in {_FIRST_WITH_FLAG}")
    # The flag leaves the functions above the kernel as they are.
    if oldest and oldest >= _FIRST_WITH_FLAG_ON:
        return _Fix(f"{static}; for the kernel alone, remove {_STUB_FLAG}=false from the build")
    needs = "" if oldest else f" (nvcc {_FIRST_WITH_FLAG} or newer)"
    return _Fix(f"{static}; for the kernel alone, build with {flag}{needs}", (flag,))


RULE = Rule(
    name="merged-launcher",
    summary="Source files share one launcher for a kernel that uses each one's private state.",
    check=check,
    usual_cause_of=(Symptom.WRONG_VALUES,),
    can_cause=(Symptom.ILLEGAL_ADDRESS,),
    explanation=Explanation(
        finds="""
A kernel whose launcher is registered by several modules, and whose code uses a private variable
that is written, where something not merged along with it uses the variable too: a kernel of one
source file, a kernel merged over other files, or host code. The merged kernel may be the writer or
the reader. With `-rdc=true` the same goes for an inline or template device function that was not
inlined. There is one finding for each variable.

| Severity | When |
|---|---|
| error | Whichever copy of the kernel wins, some source file reads a copy that it does not write |
| warning | Writes and reads meet only if a certain copy wins, as the link order or the CUDA 12 runtime decides; or each copy has a writer; or the write is only inferred from an address that is passed on |
| note | The variable is written, but all its users are merged over the same source files. That works until one of them gains a user of its own |

Copies that nothing writes are equal, so any of them will do. Modules that no one GPU can both run
do not compete for a launcher.
""",  # noqa: E501
        why="""
Each `.cu` file gets its own copy of a `static __device__` variable, and its own copy of a template
kernel's device code, tied to that variable. The kernel's host launcher is a weak symbol, so the
linker keeps one, and the runtime knows a kernel by its launcher. Every file's launch then runs one
file's copy. If that kernel fills a table, the other files read zeros. There is no CUDA error, and
no invalid access for compute-sanitizer to see.

Launchers are merged by default before CUDA 13, and with `-static-global-template-stub=false`. With
`-rdc=true` the device linker merges the kernel itself, and device functions, in every version.
A linker's `--icf=all` merges even the launchers of `static` kernels, if clang compiled them.
""",
        before="""
static __device__ Table g_table;

template <typename T>
__global__ void fill_table(T rows) { g_table.rows = rows; }
""",
        after="""
static __device__ Table g_table;

template <typename T>
static __global__ void fill_table(T rows) { g_table.rows = rows; }
""",
        cannot_see="""
In what order the kernels are launched. Which file's copy wins: with the CUDA 12
runtime that changes from run to run. A write to an initialised variable through a pointer that was
kept in memory is reported as a gap in coverage.
""",
    ),
)
