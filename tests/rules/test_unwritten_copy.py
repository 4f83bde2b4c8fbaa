import pytest

from tests.rules.libraries import build, inspect, serious, verdicts
from tests.scenarios import builder

READER = (
    "static __global__ void get(int *out) { *out = value; }"
    " void RUN(int *out) { get<<<1, 1>>>(out); }"
)
UPLOADER = "void upload(int v) { cudaMemcpyToSymbol(value, &v, sizeof v); }"
CASES = {
    "managed": ("__managed__ int value", "void set() { value = 3; }", READER, "error"),
    "a default that one file overrides": ("__device__ int value = 1", UPLOADER, READER, "warning"),
    "a counter that another file downloads": (
        "__device__ int value",
        "__global__ void count() { atomicAdd(&value, 1); }",
        "void download(int *out) { cudaMemcpyFromSymbol(out, value, sizeof *out); }",
        "warning",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_severity(case, nvcc):
    declaration, writer, reader, severity = CASES[case]
    files = (f"static {declaration}; {code}" for code in (writer, reader))

    assert verdicts(inspect(build(nvcc, *files))) == [f"{severity}[unwritten-copy]"]


def test_a_namesake_of_another_size_is_another_variable(nvcc):
    files = f"static __device__ long value; {UPLOADER}", f"static __device__ int value; {READER}"

    assert verdicts(inspect(build(nvcc, *files))) == []


def test_a_kernel_that_nothing_launches_is_no_reader(nvcc):
    # The linker drops the second file's `launch`, and with it all that uses that file's copy.
    text = f"""
        static __constant__ int value;
        static __global__ void get(int *out) {{ *out = value; }}
        inline {UPLOADER}
        inline void launch(int *out) {{ get<<<1, 1>>>(out); }}
        void RUN(int *out) {{ upload(1); launch(out); }}"""
    library = build(nvcc, text, text)

    assert verdicts(inspect(library)) == verdicts(inspect(builder.stripped(library))) == []


def test_another_files_kernel_can_write_through_a_device_function(nvcc):
    owner = f"static __device__ int value; __device__ void put(int v) {{ value = v; }} {READER}"
    caller = """
        static __device__ int value;
        __device__ void put(int);
        __global__ void set(int v) { put(v); value = v; }
        void RUN() { set<<<1, 1>>>(1); }"""

    assert verdicts(inspect(build(nvcc, owner, caller, flags=["-rdc=true"]))) == []


def test_the_evidence_names_both_sides(nvcc):
    (finding,) = serious(inspect(*builder.build("constant-uploaded-in-other-file", nvcc)))

    assert [(line.subject, line.detail) for line in finding.evidence] == [
        ("sum_weights", "reads its own source file's copy"),
        ("c_weights (16 bytes, private)", "never written in sum.cu"),
        ("written by host code", "in setup.cu"),
    ]


RESET = "void reset(int *from) { cudaMemcpyToSymbol(value, from, sizeof value); }"
FETCH = "void fetch(int *to) { cudaMemcpyFromSymbol(to, value, sizeof value); }"
STORE, COUNT, STIR = "value[0] = *p;", "atomicAdd(value, 1);", "*p = value[0] = value[0] * 5 + *p;"


def kernel(body):
    launch = "void RUN(int *p) { work<<<1, 1>>>(p); }"
    return f"static __global__ void work(int *p) {{ {body} }} {launch}"


BOTH_WRITTEN = {
    "a flag that is fetched and cleared": (1, kernel(STORE) + FETCH + RESET, kernel(STORE), "host"),
    "a counter that a kernel resets": (1, kernel(STORE) + FETCH, kernel(COUNT), "host"),
    "a seed that a kernel stores": (1, kernel(STORE), kernel(STIR), "kernels"),
    "a state that the seeding file uses too": (64, kernel(STIR) + RESET, kernel(STIR), "kernels"),
    "a reset that nothing sees": (64, RESET, kernel(COUNT) + FETCH, "host"),
    "a ticket that one file can reset": (1, kernel(COUNT) + RESET, kernel(COUNT), None),
    "counters that each file fetches": (64, kernel(COUNT) + FETCH, kernel(COUNT) + FETCH, None),
    "scratch memory": (64, kernel(STIR) + RESET, kernel(STORE + "__syncthreads();" + STIR), None),
}


@pytest.mark.parametrize("code", ["sm_90", "compute_90"])
@pytest.mark.parametrize("case", BOTH_WRITTEN)
def test_a_copy_that_is_written_may_still_lack_what_the_other_has(case, code, nvcc):
    length, *texts, readers = BOTH_WRITTEN[case]
    declaration = f"static __device__ int value[{length}];"
    files = (declaration + text.replace("fetch", "RUN_fetch") for text in texts)

    report = inspect(build(nvcc, *files, architectures=[code]))

    assert verdicts(report) == ["warning[unwritten-copy]"] * bool(readers)
    assert all(finding.message.startswith(readers) for finding in serious(report))


def test_a_kernel_that_calls_a_pointer_surely_reads_what_its_own_body_does(nvcc):
    table = """
        __device__ int one(int v) { return v + 1; }
        __device__ int two(int v) { return v * 2; }
        __device__ int (*steps[])(int) = {one, two};"""
    texts = UPLOADER, table + kernel("*p = steps[*p](value);")

    library = build(nvcc, *(f"static __constant__ int value; {text}" for text in texts))

    assert verdicts(inspect(library)) == ["error[unwritten-copy]"]
