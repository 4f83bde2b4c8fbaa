import pytest

from linkcheck.recover.device.ptx_digest import digest
from tests.rules.libraries import MERGE, build, inspect, serious, verdicts
from tests.scenarios import builder

TABLE = "static __constant__ int table[4] = {1, 2};"
PAIR = "static __device__ const int odd[4] = {1, 3}, even[4] = {2, 4};"
MOVED_TABLE = f"""
    static __constant__ int early[3] = {{1}};
    __global__ void other(int *out) {{ *out = early[*out]; }}
    {TABLE}"""


def kernel(body, before="", number="int"):
    return f"""
        {before}
        template <typename T> __global__ void compute(T *out, T x, T y) {{ {body} }}
        void RUN({number} *out) {{ compute<{number}><<<1, 1>>>(out, 1, 2); }}"""


DIFFERENT = {
    "swapped operands": (kernel("*out = x - y;"), kernel("*out = y - x;"), "sm_90"),
    "a literal outside the code": (
        kernel("*out = x * 2.1;", number="double"),
        kernel("*out = x * 9.3;", number="double"),
        "sm_80",
    ),
    "a factor beside a table that moved": (
        kernel("*out = table[y] * 3;", TABLE),
        kernel("*out = table[y] * 5;", MOVED_TABLE),
        "sm_90",
    ),
    "another table": (kernel("*out = odd[y];", PAIR), kernel("*out = even[y];", PAIR), "sm_90"),
    "variables of different names": (
        kernel("*out = c_blur;", "static __constant__ int c_blur;"),
        kernel("*out = c_sharpen;", "static __constant__ int c_sharpen;"),
        "sm_90",
    ),
    "PTX": (kernel("*out = table[y] * 3;", TABLE), kernel("*out = table[y];", TABLE), "compute_90"),
    "another special register in PTX": (
        kernel("*out = threadIdx.x;"),
        kernel("*out = blockIdx.x;"),
        "compute_90",
    ),
}


@pytest.mark.parametrize("case", DIFFERENT)
def test_small_differences_are_seen(case, nvcc):
    *files, architecture = DIFFERENT[case]
    report = inspect(build(nvcc, *files, flags=[MERGE], architectures=[architecture]))

    assert verdicts(report) == ["warning[differing-copies]"]


def test_line_information_and_numbering_in_ptx_are_not_differences(nvcc):
    body = "*out = table[y] * 3;"
    files = kernel(body, TABLE), (kernel(body, MOVED_TABLE), ["-lineinfo"])
    report = inspect(build(nvcc, *files, flags=[MERGE], architectures=["compute_90"]))

    assert report.binaries[0].merged_templates == 1
    assert verdicts(report) == []


@pytest.mark.parametrize("name", ["BB{}_3", "LBB{}_3", "$L__BB{}_3", "_Z4makev_${}", "$str${}"])
def test_a_name_that_a_toolkit_numbers_counts_only_by_where_it_recurs(name):
    def text(*numbers):
        return "\n".join(f"mov.u64 %rd1, {name.format(number)};" for number in numbers)

    assert digest(text(12, 13, 12)) == digest(text(8562, 7, 8562)) != digest(text(12, 13, 13))


def test_a_ptx_label_counts_by_its_place_and_not_by_its_function_s_number():
    def text(function, target):
        return f"$L__BB{function}_1: ret; $L__BB{function}_2: bra $L__BB{function}_{target};"

    assert digest(text(3, 1)) == digest(text(40, 1)) != digest(text(3, 2))


def test_the_alignment_that_another_kernel_asks_for_is_not_a_difference(nvcc):
    source = kernel("""
        __shared__ char fixed[3];
        extern __shared__ int tile[];
        fixed[x] = 1, tile[x] = y;
        __syncthreads();
        *out = tile[y] + fixed[y];""")
    strict = """
        extern __shared__ __align__(128) double wide[];
        __global__ void other(double *out) { *out = wide[1]; }"""

    assert verdicts(inspect(build(nvcc, source, source + strict, flags=[MERGE]))) == []


def test_a_debug_copy_is_not_compared_and_says_so(nvcc):
    source = kernel("*out = x - y;")
    report = inspect(build(nvcc, source, (source, ["-G"]), flags=[MERGE]))

    assert verdicts(report) == ["gap[differing-copies]"]


def test_device_functions_that_the_device_linker_merges_are_compared(nvcc):
    source = """
        inline __device__ __noinline__ int scaled(int x) { return x * GAIN; }
        static __global__ void scale(int *out) { *out = scaled(*out); }
        void RUN(int *out) { scale<<<1, 1>>>(out); }"""
    path = build(nvcc, (source, ["-DGAIN=3"]), (source, ["-DGAIN=5"]), flags=["-rdc=true"])

    (finding,) = serious(inspect(path))
    assert (finding.rule, finding.evidence[0].subject) == ("differing-copies", "scaled")


def test_the_evidence_names_both_files(nvcc):
    (finding,) = serious(inspect(*builder.build("merged-stub-per-file-define", nvcc)))

    assert [(line.subject, line.detail) for line in finding.evidence] == [
        ("apply_gain<int>", "merged, with other code in loud.cu than in quiet.cu")
    ]
