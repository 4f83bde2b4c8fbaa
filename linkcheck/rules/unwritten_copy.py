from collections.abc import Iterator
from functools import partial

from linkcheck.analysis.between_libraries import verdicts_between, verdicts_within
from linkcheck.analysis.conflict_wording import consequence, file_names, reported, variable_line
from linkcheck.analysis.conflicts import Cause, Verdict
from linkcheck.analysis.evidence import (
    at_most_a_few,
    describe_kernels,
    kernel_lines,
    labels,
    locations,
    sources,
)
from linkcheck.analysis.sides import is_write
from linkcheck.model.binary import Binary
from linkcheck.model.coverage import Gap
from linkcheck.model.device import Access
from linkcheck.model.findings import Evidence, Finding
from linkcheck.model.rule import Context, Explanation, Rule
from linkcheck.model.symptoms import Symptom
from linkcheck.model.wording import count, some

FIX = (
    "write the variable in each source file that reads it, pass it to the kernel, or"
    " define it once and declare it `extern` with -rdc=true"
)


def check(context: Context) -> Iterator[Finding | Gap]:
    for binary in context.binaries:
        ours = list(verdicts_within(binary, Cause.SEPARATE_COPIES, context))
        if ours and binary.host is None:
            yield Gap(binary.path, "host code was not read, so uploads were not seen", RULE.name)
        else:
            yield from reported(binary, ours, RULE.name, partial(_finding, binary, ""))
    for pair, verdict in verdicts_between(context):
        if verdict.cause is Cause.SEPARATE_COPIES:
            binary = pair.second.binary
            finding = partial(_finding, binary, f" of {pair.first.name}")
            yield from reported(binary, [verdict], RULE.name, finding)


def _finding(binary: Binary, library: str, verdict: Verdict) -> Finding:
    reads = {route.accessor: route for c in verdict.conflicts for route in c.read.routes}
    writes = [
        r.accessor for c in verdict.conflicts for r in c.written.routes if r.accessor.may_write
    ]
    readers, writers = ({a.copy.module for a in side} for side in (reads, writes))
    users = [accessor for accessor in reads if accessor.may_read] or reads
    kernels = [accessor.use for accessor in users if accessor.use]
    by = some(label for label, _ in describe_kernels(a.kernel for a in writes if a.kernel))
    is_unwritten = readers.isdisjoint(writers) and not any(
        route.helper or is_write(route) for route in reads.values()
    )
    is_written = any(a.access is Access.WRITE for a in writes)
    how = "written" if is_written else "perhaps written, through its address,"
    return Finding(
        rule=RULE.name,
        severity=verdict.severity,
        message=consequence(verdict, count(len(readers), "source file")),
        path=binary.path,
        identity=(verdict.symbol,),
        evidence=(
            *at_most_a_few(
                kernel_lines((use.kernel for use in kernels), "reads its own source file's copy")
            ),
            variable_line(
                verdict, f"{'never written' if is_unwritten else 'read'} in {file_names(readers)}"
            ),
            Evidence(f"{how} by {by or 'host code'}", f"in {file_names(writers)}{library}"),
        ),
        fix=FIX,
        architectures=labels(image.architecture for use in kernels for image in use.images),
        sources=sources(readers | writers),
        locations=locations((use.copy.module, use.kernel) for use in kernels),
    )


RULE = Rule(
    name="unwritten-copy",
    summary="A kernel reads its source file's copy of a variable, and only another's is written.",
    check=check,
    can_cause=(Symptom.WRONG_VALUES, Symptom.ILLEGAL_ADDRESS),
    explanation=Explanation(
        finds="""
A private `__device__`, `__constant__` or `__managed__` variable with copies in several modules,
where a kernel or a download reads a copy that neither host code nor any kernel writes, while
another copy is written. There is one finding for each variable, and none where a merged launcher or
helper is the cause. In a linked file, a kernel that nothing launches or exports is no reader.

| Severity | When |
|---|---|
| error | The copy that is read holds zeros, and the one that is written has no reader or is written by the same source file |
| warning | That copy has an initial value or only the host reads it; or the other has readers too, or is in another library; or a source file writes its own copy and reads only another's |
| warning | Both are written, but the host fetches one and kernels count in the other; or one is seeded or reset, and kernels only update the other |
| warning | The reader is one of several functions that a kernel may call through a pointer |
""",  # noqa: E501
        why="""
A variable defined in a header is a separate variable in every `.cu` file, `static` or not, unless
the build uses `-rdc=true`. `cudaMemcpyToSymbol` in one file fills that file's copy and succeeds.
Kernels in the other files go on reading their own.
""",
        before="""
static __constant__ int c_weights[4];  // weights.cuh

void load(const int* w) { cudaMemcpyToSymbol(c_weights, w, 16); }  // setup.cu
__global__ void sum(int* out) { atomicAdd(out, c_weights[threadIdx.x]); }  // sum.cu
""",
        after="""
// sum.cu holds the variable, its upload and its readers.
static __constant__ int c_weights[4];

void load(const int* w) { cudaMemcpyToSymbol(c_weights, w, 16); }
__global__ void sum(int* out) { atomicAdd(out, c_weights[threadIdx.x]); }
""",
        cannot_see="""
Whether a write happens before the read: a copy counts as written if any code can write it, or
takes its address and passes it on. Which fields are written. A variable of up to 8 bytes that every
file updates and only one resets. Writes by name through the driver (`cuModuleGetGlobal`). Copies
are matched by name, size, memory space and initial value. Where a variable has very many users, one
instantiation stands for each kernel template.
""",
    ),
)
