"""Which copy each file's writes and reads reach, whatever the host code between."""

import pytest

import linkcheck
from tests.host.hosts import Host
from tests.rules.libraries import MERGE, build, inspect, linker, serious, verdicts
from tests.scenarios import builder

HIDDEN = "-Xcompiler=-fvisibility=hidden"
STATE = """
    #define API extern "C" __attribute__((visibility("default")))
    #define KEPT __attribute__((noinline))
    static __device__ int g_state INITIAL;
    static __global__ void put(int v) { g_state = v; }
    static __global__ void get(int *out) { *out = g_state; }
    """
BLANK, INITIALISED = STATE.replace("INITIAL", ""), STATE.replace("INITIAL", "= 3")
WRITE, READ = "put<<<1, 1>>>(1);", "get<<<1, 1>>>(out);"


def entry(body):
    return f"API void RUN(int *out, int index) {{ {body} }}"


def both_ways(library):
    """What is said of it as built, which stripping must not change."""
    found, stripped = (verdicts(inspect(path)) for path in (library, builder.stripped(library)))
    assert found == stripped
    return found


DEEP = "".join(f"KEPT inline void step{n + 1}() {{ step{n}(); }}" for n in range(12))
MERGED_WRITERS = {
    "twelve calls deep": (f"KEPT inline void step0() {{ {WRITE} }} {DEEP}", "step12();"),
    "an inline table of functions": (
        f"static void step() {{ {WRITE} }} inline void (*steps[])() = {{nullptr, step}};",
        "steps[index]();",
    ),
    "an inline table of kernels": (
        "inline void (*kernels[])(int) = {nullptr, put};",
        "kernels[index]<<<1, 1>>>(1);",
    ),
    "a function that returns the kernel": (
        "KEPT inline auto kernel() { return put; }",
        "kernel()<<<1, 1>>>(1);",
    ),
    "a singleton": (
        f"struct One {{ virtual void run() {{ {WRITE} }} }};"
        " KEPT inline One &one() { static One it; return it; }",
        "one().run();",
    ),
}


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


@pytest.mark.parametrize("code", ["sm_90", "compute_90"])
def test_a_downloaded_pointer_leads_to_its_own_file_s_copy(code, nvcc):
    text = BLANK + "static __device__ int *g_place = &g_state;"
    text += "KEPT inline void *fetch() { void *p; cudaMemcpyFromSymbol(&p, g_place, 8); return p; }"
    text += entry("cudaMemset(fetch(), 1, 4);" + READ)

    assert both_ways(build(nvcc, text, text, architectures=[code])) == ["warning[merged-helper]"]


def test_to_download_a_device_function_is_not_to_write_what_it_reads(nvcc):
    reader = """
        static __device__ int load() { return g_state; }
        static __device__ auto g_load = load;
        static __global__ void apply(int (*f)(), int *out) { *out = f(); }"""
    reader += entry("int (*f)(); cudaMemcpyFromSymbol(&f, g_load, 8); apply<<<1, 1>>>(f, out);")

    library = build(
        nvcc, BLANK + entry(WRITE + READ), BLANK + reader, architectures=["sm_90", "compute_90"]
    )

    assert verdicts(inspect(library)) == ["gap[unwritten-copy]"]


def test_a_store_through_a_constant_table_of_pointers_is_a_gap(nvcc):
    text = """
        static __device__ int g_state = 3;
        static __constant__ int *c_places[2] = {nullptr, &g_state};
        static __constant__ int c_value;
        template <class T> __global__ void scatter(T i) { *c_places[i] = c_value; }
        static __global__ void get(int *out) { *out = g_state; }
        void RUN(int *out) { scatter<<<1, 1>>>(1); get<<<1, 1>>>(out); }"""

    assert verdicts(inspect(build(nvcc, text, text, flags=[MERGE]))) == ["gap[merged-launcher]"]


def test_a_symbol_that_is_chosen_at_run_time_is_still_used(nvcc):
    text = """
        static __constant__ int c_odd, c_even;
        template <class T> __global__ void get(T *out) { *out = c_odd + c_even; }
        void RUN(int *out, int v) {
          cudaMemcpyToSymbol(v & 1 ? c_odd : c_even, out, 4);
          get<<<1, 1>>>(out);
        }"""

    report = inspect(build(nvcc, text, text, flags=[MERGE, "-O2"]))

    assert {finding.identity for finding in serious(report)} == {("c_odd",), ("c_even",)}


@pytest.mark.parametrize("code", ["sm_75", "sm_90"])
def test_a_small_constant_that_shares_its_word_is_still_read(code, nvcc):
    text = """
        static __constant__ short c_low, c_high;
        template <class T> __global__ void get(T *out) { *out = double(c_low) + c_high; }
        void RUN(int *out) { cudaMemcpyToSymbol(c_high, out, 2); get<<<1, 1>>>(out); }"""

    report = inspect(build(nvcc, text, text, flags=[MERGE], architectures=[code]))

    assert [finding.identity for finding in serious(report)] == [("c_high",)]


def test_a_source_file_whose_only_function_was_folded_into_another_s(nvcc):
    text = INITIALISED + f"KEPT inline void fetch(int *out) {{ {READ} }}" + entry("fetch(out);")
    library = build(
        nvcc,
        text + f"API void set() {{ {WRITE} }}",
        text,
        flags=["-Xcompiler=-O2,-ffunction-sections"],
        link_flags=[*linker("gold"), "-Xlinker=--icf=all"],
    )

    assert verdicts(inspect(library)) == ["warning[merged-helper]"]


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


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_functions_that_the_linker_sorted_are_a_gap(level, nvcc):
    text = BLANK + entry(WRITE + READ)
    flags = [f"-Xcompiler={level},-ffunction-sections"]

    def verdicts_with(*link_flags):
        return both_ways(build(nvcc, text, text, flags=flags, link_flags=link_flags))

    assert verdicts_with() == []
    assert verdicts_with("-Xlinker=--sort-section=name") == ["gap[merged-helper]"]


def test_variables_whose_registration_was_not_followed_are_a_gap(nvcc):
    text = """
        static __device__ int g_state;
        void RUN(int *from) { cudaMemcpyToSymbol(g_state, from, 4); }"""
    flags = ["-Xcompiler=-O2,-fno-inline,-fprofile-arcs"]

    report = inspect(build(nvcc, text, text, flags=flags, link_flags=["-lgcov"]))

    assert [gap.message for gap in report.coverage.gaps] == [
        "the variables of a.cu, b.cu have no registration that was recovered"
    ]


FIXED_ADDRESSES = {
    "a table of symbols": (
        "inline const void *const symbols[] = {nullptr, &g_state, nullptr};",
        "cudaMemcpyToSymbol(symbols[index], out, 4);",
    ),
    "a table of functions": MERGED_WRITERS["an inline table of functions"],
    "a stored function": (
        f"static void step() {{ {WRITE} }} inline void (*hook)();"
        " KEPT inline void install() { hook = step; }",
        "install(); hook();",
    ),
}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("form", FIXED_ADDRESSES)
def test_a_program_at_fixed_addresses_is_followed_too(form, level, nvcc, tmp_path):
    definition, write = FIXED_ADDRESSES[form]
    text = BLANK + definition + entry(write + READ)
    (a := tmp_path / "a.cu").write_text(text.replace("RUN", "run_a"))
    (b := tmp_path / "b.cu").write_text(text.replace("RUN", "run_b") + "int main() {}")
    command = [nvcc, *builder.LEAN, "-arch=sm_90", level, "-Xcompiler=-fno-pic,-no-pie"]
    program = builder.cached([*command, a.name, b.name], "program", reads=[a, b], folder=tmp_path)

    assert serious(inspect(program))[0].identity == ("g_state",)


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


def test_a_function_that_the_linker_moved_is_still_its_own_file_s(nvcc):
    header = BLANK + f"KEPT inline void fetch(int *out) {{ {READ} }}"
    start_up = f"__attribute__((constructor)) static void start() {{ {WRITE} fetch(nullptr); }}"

    library = build(nvcc, header + entry(WRITE + "fetch(out);"), header + start_up, flags=["-O2"])

    assert "error[merged-helper]" in both_ways(library)


def test_an_ordinary_function_is_placed_without_its_file_s_own_launchers(nvcc):
    """All that is left of each file's own code is its constructor and one function."""
    header = STATE.replace("INITIAL", "= 3").replace("static __global__", "inline __global__")
    flags = ["-rdc=true", "-Xcompiler=-Os,-ffunction-sections"]
    files = header + entry(READ), header + entry(WRITE + READ)

    library = build(nvcc, *files, flags=flags, link_flags=[*linker("lld"), "-Xlinker=--icf=all"])

    assert both_ways(library) == ["warning[merged-launcher]"]


def test_c_start_up_code_is_no_user_of_the_first_shadow(nvcc):
    """It names the end of `.data`, where mold begins `.bss`."""
    header = BLANK.replace("__device__", "__managed__")
    files = header + entry("*out = g_state;"), header + entry(WRITE)

    assert both_ways(build(nvcc, *files, link_flags=linker("mold"))) == ["warning[unwritten-copy]"]


def test_functions_without_unwind_tables_end_where_they_never_return(nvcc):
    kernel = "template <class T> __global__ void fill(T v) { g_state = v; }"
    text = BLANK + kernel + entry("fill<<<1, 1>>>(1);" + READ)
    host = "-Xcompiler=-O2,-fstack-protector-all,-fno-plt,-fno-exceptions"
    flags = [MERGE, host + ",-fno-asynchronous-unwind-tables"]

    library = build(nvcc, text, text, flags=flags, link_flags=linker("gold"))

    assert both_ways(library) == ["error[merged-launcher]"]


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


@pytest.fixture
def libraries(nvcc, tmp_path):
    def make(*texts):
        for name, text in zip("ab", texts, strict=True):
            (source := tmp_path / f"{name}.cu").write_text(text.replace("RUN", f"run_{name}"))
            yield Host("x86-64", "-O2").library(nvcc, [source], f"lib{name}.so")

    return lambda *texts: verdicts(linkcheck.inspect(list(make(*texts))))


def test_a_vtable_that_two_libraries_export(libraries):
    definition, write = MERGED_WRITERS["a singleton"]
    text = BLANK + definition + entry(write + READ)

    assert libraries(text, text) == ["warning[interposed-helper]"]


def test_an_exported_vtable_leads_to_the_other_library_s_device_link(nvcc):
    text = """
        inline __device__ int g_state;
        static __global__ void get(int *out) { *out = g_state; }
        struct Writer { virtual void run(int v) { cudaMemcpyToSymbol(g_state, &v, 4); } };
        void RUN(int *out) { Writer *volatile w = new Writer; w->run(1); get<<<1, 1>>>(out); }"""
    link_flags = ["-Xlinker=-Bsymbolic-functions"]
    paths = [
        build(nvcc, text.replace("RUN", name), flags=["-rdc=true"], link_flags=link_flags)
        for name in ("first", "second")
    ]

    assert verdicts(linkcheck.inspect(paths)) == ["warning[duplicated-device-link]"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("upload(1);", "get_indirectly<<<1, 1>>>(out);"),
        2 * ("upload(1); Reader *volatile r = new Reader; r->run(out);",),
    ],
    ids=["an untraced reader", "a virtual reader that is also inlined"],
)
def test_a_device_link_that_misses_the_write(first, second, nvcc):
    header = """
        inline __device__ int g_state;
        static __device__ void load(int *out) { *out = g_state; }
        inline __global__ void get(int *out) { load(out); }
        inline __global__ void get_indirectly(int *out) { auto volatile f = load; f(out); }
        static void upload(int v) { cudaMemcpyToSymbol(g_state, &v, 4); }
        struct Reader { virtual void run(int *out) { get<<<1, 1>>>(out); } };"""
    paths = [
        build(
            nvcc,
            f"{header} void {name}(int *out) {{ {body} }}",
            flags=["-rdc=true", "-O2"],
            link_flags=["-Xlinker=-Bsymbolic-functions"],
        )
        for name, body in (("first", first), ("second", second))
    ]

    assert verdicts(linkcheck.inspect(paths)) == ["warning[duplicated-device-link]"]


def test_an_exported_launcher_leads_to_the_other_library_s_device_link(nvcc):
    text = """
        inline __device__ int g_state;
        inline __global__ void put() { g_state = 1; }
        static __global__ void get(int *out) { *out = g_state; }
        void RUN(int *out) { put<<<1, 1>>>(); get<<<1, 1>>>(out); }"""
    flags = ["-rdc=true", "-device-entity-has-hidden-visibility=false"]
    link_flags = ["-l:libcudart.so.13"]  # PyPI's toolkit lacks the name that -cudart=shared uses.
    paths = [
        build(nvcc, text.replace("RUN", name), flags=flags, link_flags=link_flags)
        for name in ("first", "second")
    ]

    assert verdicts(linkcheck.inspect(paths)) == ["warning[duplicated-device-link]"]


def test_libraries_share_the_handle_of_an_exported_inline_kernel(nvcc):
    header = INITIALISED + "inline __global__ void look(int *out) { *out = g_state; }"
    flags = ["-rdc=true", "-device-entity-has-hidden-visibility=false"]
    paths = [
        build(nvcc, text, flags=flags, link_flags=["-Xlinker=-Bsymbolic"])
        for name, write in (("first", ""), ("second", WRITE))
        for text in [header + entry(f"{write} look<<<1, 1>>>(out);").replace("RUN", name)]
    ]

    assert "warning[interposed-helper]" in verdicts(linkcheck.inspect(paths))


def test_the_stack_protector_is_no_reader_of_an_upload(nvcc):
    header = (
        INITIALISED
        + """
        static void *place() { void *p; cudaGetSymbolAddress(&p, g_state); return p; }
        static KEPT void set() { cudaMemset(place(), 1, 4); }
        void fetch(int *out);"""
    )
    body = entry("set(); fetch(out);")
    owner = header + f"void fetch(int *out) {{ {READ} }}" + body

    library = build(nvcc, owner, header + body, flags=["-Xcompiler=-O3,-fstack-protector-all"])

    assert verdicts(inspect(library)) == ["warning[unwritten-copy]"]


def test_a_writer_that_both_libraries_export_is_the_first_one_s(libraries):
    header = BLANK + f"API void set_up() {{ {WRITE} }}"

    assert libraries(header + entry(""), header + entry(READ)) == ["warning[unwritten-copy]"]


def test_a_copy_that_only_another_library_writes(libraries):
    assert libraries(BLANK + entry(WRITE), BLANK + entry(READ)) == ["warning[unwritten-copy]"]


def test_a_managed_variable_is_a_symbol_too(nvcc, tmp_path):
    header = BLANK.replace("__device__", "__managed__")
    paths = []
    for name, body in (("a", WRITE), ("b", "cudaMemcpyFromSymbol(out, g_state, 4);")):
        (source := tmp_path / f"{name}.cu").write_text(header + entry(body).replace("RUN", name))
        paths.append(Host("x86-64", "-O0").library(nvcc, [source], f"lib{name}.so"))

    assert verdicts(linkcheck.inspect(paths)) == ["warning[unwritten-copy]"]


def test_a_copy_that_another_library_writes_and_this_one_passes_on_is_a_gap(libraries):
    passed_on = entry("cudaGetSymbolAddress((void **)out, g_state);")

    assert libraries(BLANK + entry(WRITE), BLANK + passed_on) == ["gap[unwritten-copy]"]


def test_libraries_that_each_keep_their_own_state(libraries):
    text = BLANK + entry(WRITE + READ)

    assert libraries(text, text) == []
