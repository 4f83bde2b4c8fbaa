"""Which copy each file's writes and reads reach, whatever the host code between."""

import pytest

from tests.host.hosts import Host
from tests.rules.libraries import MERGE, build, inspect, verdicts
from tests.rules.private_state import (
    BLANK,
    HIDDEN,
    INITIALISED,
    MERGED_WRITERS,
    READ,
    WRITE,
    both_ways,
    entry,
)
from tests.scenarios import builder


@pytest.mark.parametrize("form", MERGED_WRITERS)
def test_a_merged_writer_is_followed(form, nvcc):
    definition, write = MERGED_WRITERS[form]
    text = BLANK + definition + entry(write + READ)

    assert both_ways(build(nvcc, text, text, flags=["-O1"])) == ["error[merged-helper]"]


ASK = "int n; cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, put, 32, 0);"
OTHERS = f"""
    struct Plan {{ long blocks; void (*kernel)(int); }};
    KEPT inline Plan plan(void (*put)(int)) {{ {ASK} return {{n, put}}; }}
    void submit(int blocks, int threads, void (*kernel)(int));"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("helper", "write", "expected"),
    [
        (f"{ASK} return n;", f"if (ask()) {WRITE}", []),
        ("cudaFuncAttributes a; return cudaFuncGetAttributes(&a, put);", f"ask(); {WRITE}", []),
        (f"{ASK} return put;", "ask()<<<1, 1>>>(1);", ["error[merged-helper]"]),
        ("return plan(put);", "ask().kernel<<<1, 1>>>(1);", ["error[merged-helper]"]),
        (f"{ASK} submit(n, 32, put);", "ask();", ["error[merged-helper]"]),
    ],
    ids=["occupancy", "attributes", "and returns the kernel", "in a plan", "and hands it on"],
)
def test_to_ask_about_a_kernel_is_not_to_launch_it(helper, write, expected, level, nvcc):
    text = BLANK + OTHERS + f"KEPT inline auto ask() {{ {helper} }}" + entry(write + READ)

    assert both_ways(build(nvcc, text, text, flags=[level])) == expected


def test_an_initialised_copy_whose_address_comes_from_a_hidden_function_is_a_gap(nvcc):
    getter = "KEPT inline void place(void *p) { cudaGetSymbolAddress((void **)p, g_state); }"
    texts = (INITIALISED + getter + entry(f"{write} place(out);") for write in (WRITE, ""))

    assert both_ways(build(nvcc, *texts, flags=["-O1", HIDDEN])) == ["gap[merged-helper]"]


MERGED_AND_OWN = {
    "a merged writer and a download": (
        "inline __global__ void set() { g_state = 1; }",
        "set<<<1, 1>>>();",
        "cudaMemcpyFromSymbol(out, g_state, 4);",
        "warning",
    ),
    "an untraced writer and a merged reader": (
        "static __global__ void publish(int **to) { *to = &g_state; }"
        " inline __global__ void look(int *out) { *out = g_state; }",
        f"publish<<<1, 1>>>((int **)out); {READ}",
        "look<<<1, 1>>>(out);",
        "gap",
    ),
}


@pytest.mark.parametrize("form", MERGED_AND_OWN)
def test_merged_code_may_meet_another_file_s_own_use_of_an_initial_value(form, nvcc):
    definition, first, second, expected = MERGED_AND_OWN[form]
    texts = (INITIALISED + definition + entry(body) for body in (first, second))

    assert verdicts(inspect(build(nvcc, *texts))) == [f"{expected}[merged-launcher]"]


def test_an_ordinary_function_may_use_its_own_file_s_copy(nvcc):
    owner = BLANK + f"void set_up() {{ {WRITE} }} void compute(int *out) {{ {READ} }}"
    caller = BLANK + "void compute(int *);" + entry(WRITE + READ + "compute(out);")

    assert both_ways(build(nvcc, owner + entry("set_up();"), caller, flags=["-O0", HIDDEN])) == []


def test_an_explicit_instantiation_is_an_ordinary_function(nvcc):
    owner = f"""{BLANK}
        static __global__ void twice(int *out) {{ *out = 2 * g_state; }}
        template <class T> void compute(T *out) {{ twice<<<1, 1>>>(out); }}
        template void compute(int *);
        {entry(WRITE)}"""
    caller = BLANK + "template <class T> void compute(T *);" + entry(WRITE + READ + "compute(out);")

    assert both_ways(build(nvcc, owner, caller)) == []


def test_a_write_that_only_another_file_s_reader_was_to_see(nvcc):
    owner = BLANK + f"KEPT void compute(int *out) {{ {READ} }}" + entry(WRITE + "compute(out);")
    caller = BLANK + "void compute(int *);" + entry(WRITE + "compute(out);")

    assert both_ways(build(nvcc, owner, caller)) == ["warning[unwritten-copy]"]


def test_a_reader_that_finds_the_writer_s_copy_by_link_order(nvcc):
    header = BLANK + f"KEPT inline void fetch(int *out) {{ {READ} }}"
    files = header + entry(WRITE + "fetch(out);"), header + entry("fetch(out);")

    assert both_ways(build(nvcc, *files)) == ["warning[merged-helper]"]


def test_a_hidden_download_that_may_have_been_inline_is_a_gap(nvcc):
    header = INITIALISED + "KEPT inline void fetch(int *v) { cudaMemcpyFromSymbol(v, g_state, 4); }"
    files = header + entry(WRITE + "fetch(out);"), header + entry("fetch(out);")

    assert both_ways(build(nvcc, *files, flags=[HIDDEN])) == ["gap[merged-helper]"]


def test_it_is_a_gap_too_if_the_write_is_through_a_kept_address(nvcc):
    header = INITIALISED + "KEPT inline void fetch(int *v) { cudaMemcpyFromSymbol(v, g_state, 4); }"
    keeps = "cudaGetSymbolAddress((void **)out, g_state);"
    files = header + entry(keeps + "fetch(out);"), header + entry("fetch(out);")

    assert both_ways(build(nvcc, *files, flags=[HIDDEN])) == ["gap[merged-helper]"]


def test_cuda_12_lets_a_merged_reader_find_what_is_set_up_once(each_nvcc, request):
    """It prefers the module that the first upload loaded. CUDA 13 takes the first in the link."""
    header = BLANK + "template <class T> __global__ void fetch(T *out) { *out = g_state; }"
    upload = "cudaMemcpyToSymbol(g_state, out, 4);"

    def verdicts_of(write):
        text = header + entry(write + "fetch<<<1, 1>>>(out);")
        return both_ways(build(each_nvcc, text, text, flags=[MERGE, "-O2"]))

    once = verdicts_of(f"static bool done; if (!done) {{ done = true; {upload} }}")

    assert verdicts_of(upload) == ["error[merged-launcher]"]
    assert once == [f"{'warning' if 'nvcc-12' in request.node.name else 'error'}[merged-launcher]"]


def test_another_file_s_device_function_writes_that_file_s_copy(nvcc):
    owner = BLANK + "__device__ void store(int v) { g_state = v; }"
    caller = BLANK + "__device__ void store(int); static __global__ void set() { store(1); }"
    files = owner, caller + entry("set<<<1, 1>>>();" + READ)

    assert both_ways(build(nvcc, *files, flags=["-rdc=true"])) == ["error[unwritten-copy]"]


def test_code_that_nothing_calls_is_judged_as_if_it_ran(nvcc):
    kernel = "template <class T> __global__ void fill(T v) { g_state = v; }"
    uncalled = f"__attribute__((used)) static void run(int *out) {{ fill<<<1, 1>>>(1); {READ} }}"
    text = BLANK + kernel + uncalled

    assert both_ways(build(nvcc, text, text, flags=["-O2", MERGE])) == ["error[merged-launcher]"]


def test_a_counter_that_one_file_resets_and_fetches_and_another_counts(nvcc):
    counter = BLANK + "static __global__ void add() { ++g_state; } void work() { add<<<1, 1>>>(); }"
    fetch = "cudaMemcpyToSymbol(g_state, out, 4); work(); cudaMemcpyFromSymbol(out, g_state, 4);"

    library = build(nvcc, counter + entry("work();"), BLANK + "void work();" + entry(fetch))

    assert both_ways(library) == ["warning[unwritten-copy]"]


def test_a_merged_reader_of_an_initial_value_may_get_a_copy_whose_address_the_host_keeps(nvcc):
    header = INITIALISED + "inline __global__ void fetch(int *out) { *out = g_state; }"
    keeps = entry("cudaGetSymbolAddress((void **)out, g_state);" + READ)

    library = build(nvcc, header + keeps, header + entry("fetch<<<1, 1>>>(out);"))

    assert both_ways(library) == ["warning[merged-launcher]"]


def test_one_instantiation_among_many_may_be_the_writer(nvcc):
    functors = """
        template <class F> __global__ void each(F work) { work(); }
        struct Set { __device__ void operator()() { g_state = 1; } };
        template <int N> struct Get { int *out; __device__ void operator()() { *out = g_state + N; } };"""  # noqa: E501
    reads = "".join(f"each<<<1, 1>>>(Get<{n}>{{out}});" for n in range(66))
    upload = entry("cudaMemcpyToSymbol(g_state, out, 4);" + READ)

    library = build(
        nvcc, BLANK + functors + entry("each<<<1, 1>>>(Set());" + reads), BLANK + upload
    )

    assert verdicts(inspect(library)) == []


def test_uploads_and_downloads_are_followed_into_wrappers(nvcc):
    wrappers = """
        template <class T> void upload(T &to, T *from) { cudaMemcpyToSymbol(to, from, 4); }
        static void download(int *to, const int &from) { cudaMemcpyFromSymbol(to, from, 4); }"""
    files = (BLANK + wrappers + entry(body) for body in ("upload(g_state, out);", READ))

    assert both_ways(build(nvcc, *files, flags=["-O0"])) == ["error[unwritten-copy]"]


def test_a_launcher_in_the_first_page_of_an_aarch64_library(nvcc, tmp_path):
    definition, write = "KEPT inline void store() { put<<<1, 1>>>(1); }", "store();"
    sources = [tmp_path / "a.cu", tmp_path / "b.cu"]
    for source in sources:
        source.write_text(BLANK + definition + entry(write + READ).replace("RUN", source.stem))

    library = Host("aarch64", "-O2").library(nvcc, sources)

    assert verdicts(inspect(library)) == ["error[merged-helper]"]


def many_readers(count):
    launches = "".join(f"scale<{n}><<<1, 1>>>(out);" for n in range(count))
    kernel = "template <int N> __global__ void scale(int *out) { *out = N * g_state; }"
    return INITIALISED + kernel + entry(launches + READ)


def test_many_merged_readers_are_no_writers(nvcc):
    text = many_readers(50).replace("g_state = v;", "")
    targets = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90")

    assert verdicts(inspect(build(nvcc, text, text, flags=[MERGE], architectures=targets))) == []


def test_more_merged_kernels_than_can_be_searched_are_a_gap(nvcc, monkeypatch):
    text = many_readers(50).replace("g_state = v;", "")
    targets = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90")
    monkeypatch.setattr("linkcheck.analysis.accessors._MAX_SEARCHED_IF_MERGED", 100)

    library = build(nvcc, text, text, flags=[MERGE], architectures=targets)

    assert verdicts(inspect(library)) == ["gap[merged-launcher]"]


def test_an_untraced_address_does_not_stand_in_for_the_write(nvcc):
    header = """
        KEPT inline void store(int v) { cudaMemcpyToSymbol(g_state, &v, 4); }
        static void *address() { void *at; cudaGetSymbolAddress(&at, g_state); return at; }"""
    fetch = "static void *at = address(); cudaMemcpy(out, at, 4, cudaMemcpyDefault);"
    text = INITIALISED + header + entry("store(1);" + fetch)

    library = builder.stripped(build(nvcc, text, text, flags=["-Xcompiler=-Os", HIDDEN]))

    assert verdicts(inspect(library)) == ["gap[merged-helper]"]


def test_a_reader_that_serves_another_file_is_no_proof_against_its_own(nvcc):
    header = BLANK + "inline __global__ void look(int *out) { *out = g_state; } void fetch(int *);"
    first = header + entry(WRITE + "fetch(out);") + "auto kept = look;"
    second = header + entry(WRITE + READ) + "void fetch(int *out) { look<<<1, 1>>>(out); }"

    assert both_ways(build(nvcc, first, second)) == ["warning[merged-launcher]"]


def test_the_unused_tables_of_other_files_are_no_part_of_a_stripped_one(nvcc):
    header = """
        inline __global__ void look(int *out) { *out = g_state; }
        static void (*kernels[])(int) = {nullptr, put};
        KEPT inline void store(int index) { kernels[index]<<<1, 1>>>(1); }
        KEPT inline void fetch(int *out) { look<<<1, 1>>>(out); }"""
    user = BLANK + header + entry("store(index); fetch(out);")

    library = builder.stripped(build(nvcc, user, BLANK + header, user))

    assert verdicts(inspect(library)) == ["warning[merged-launcher]"]


def test_a_writer_that_is_kept_from_a_file_that_only_reads(nvcc):
    """Unoptimised, the first file has the writer for a function that it never calls."""
    header = f"""
        KEPT inline void store() {{ {WRITE} }}
        KEPT inline void fetch(int *out) {{ {READ} }}
        __attribute__((used)) static void step() {{ store(); }}"""
    text = INITIALISED + header

    library = build(nvcc, text + entry("fetch(out);"), text + entry("step(); fetch(out);"))

    assert verdicts(inspect(library)) == ["warning[merged-helper]"]


def test_an_untraced_address_does_not_stand_in_for_the_read(nvcc):
    header = """
        KEPT inline void fetch(int *out) { cudaMemcpyFromSymbol(out, g_state, 4); }
        static void *volatile kept;"""
    store = "void *at; cudaGetSymbolAddress(&at, g_state); cudaMemset(at, 1, 4); kept = at;"
    text = BLANK + header + entry(store + "fetch(out);")

    library = builder.stripped(build(nvcc, text, text, flags=["-O2", HIDDEN]))

    assert verdicts(inspect(library)) == ["gap[merged-helper]"]


def test_a_cached_address_is_set_up_though_another_is_looked_up_anyway(nvcc):
    header = """
        static void *address() { void *at; cudaGetSymbolAddress(&at, g_state); return at; }
        inline void store() { static void *at = address(); cudaMemset(at, 1, 4); }"""
    text = BLANK + header + entry("store(); cudaMemcpy(out, address(), 4, cudaMemcpyDefault);")

    library = build(nvcc, text, text, flags=["-O2"])

    assert verdicts(inspect(library)) == ["warning[shared-once-flag]"]


def test_untraced_code_that_both_files_have_does_not_complete_a_hand_over(nvcc):
    header = """
        static __global__ void leak(int **out) { *out = &g_state; }
        static __global__ void leak_too(int **out) { out[1] = &g_state; }"""
    both = "leak<<<1, 1>>>((int **)out);"
    files = entry(both + "leak_too<<<1, 1>>>((int **)out);"), entry(both + READ)

    library = build(nvcc, *(BLANK + header + file for file in files))

    assert verdicts(inspect(library)) == ["gap[unwritten-copy]"]


def test_a_stripped_table_may_hold_a_later_file_s_kernel(nvcc):
    header = BLANK + "__global__ void look(int *out);"
    table = "inline void (*kernels[])(int *) = {nullptr, look};"
    user = header + table + entry(WRITE + "kernels[index]<<<1, 1>>>(out);")
    owner = header + "__global__ void look(int *out) { *out = g_state; }"

    assert both_ways(build(nvcc, user, owner, flags=[HIDDEN])) == ["error[unwritten-copy]"]


def test_a_kernel_that_calls_a_pointer_is_no_proof_of_a_read(nvcc):
    """It holds every function whose address is taken, such as another kernel's reader."""
    header = """
        static __device__ void load(int *out) { *out = g_state; }
        static __device__ void clear(int *out) { *out = 0; }
        #define CALL(function) void (*volatile pointer)(int *) = function; pointer(out);
        static __global__ void look(int *out) { CALL(load) }
        inline __global__ void wipe(int *out) { CALL(clear) }"""
    upload = "cudaMemcpyToSymbol(g_state, out, 4);"
    text = BLANK + header + entry(upload + "look<<<1, 1>>>(out); wipe<<<1, 1>>>(out);")

    assert both_ways(build(nvcc, text, text)) == ["warning[merged-launcher]"]
