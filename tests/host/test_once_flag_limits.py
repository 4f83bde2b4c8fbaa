"""Once flags that depend on how libraries are loaded, or that lie at the edge of the search."""

import shutil

import pytest

import linkcheck
from tests.rules.libraries import MERGE, build, inspect, verdicts
from tests.scenarios import builder

RULE = "shared-once-flag"


def severities(paths, rule=RULE):
    return [f.severity for f in linkcheck.inspect(paths).findings if f.rule == rule]


def test_a_weak_flag_is_shared_by_libraries_that_one_program_needs(nvcc, tmp_path):
    weak = builder.Variant(flags=("-Xcompiler=-fno-gnu-unique",))
    libraries = builder.build("once-flag-shared-by-plugins", nvcc, weak)
    (main := tmp_path / "main.cpp").write_text("int main() {}")
    program = builder.cached(["g++", main, "-Wl,--no-as-needed", *libraries], "program")
    for path in (*libraries, program):
        shutil.copy(path, tmp_path)

    assert severities([*libraries, program]) == severities(tmp_path) == ["warning"]
    assert severities(libraries) == ["note"]


def test_python_keeps_the_launchers_of_extension_modules_apart(nvcc):
    def libraries(entry):
        source = f"""
            template <typename T> __global__ void store(T *out) {{ *out = 1; }}
            extern "C" void {entry}(int *out) {{ store<<<1, 1>>>(out); }}"""
        flags = [MERGE, "-device-entity-has-hidden-visibility=false"]
        return [build(nvcc, source.replace("NAME", name), flags=flags) for name in "ab"]

    assert severities(libraries("run_NAME"), "interposed-launcher") == ["warning"]
    assert severities(libraries("PyInit_NAME"), "interposed-launcher") == ["note"]


def two_files(nvcc, before, set_up, initialiser=""):
    text = f"""
        static __device__ int g_table[4] {initialiser};
        static __global__ void fill() {{ g_table[1] = 1; }}
        template <int N> static __global__ void get(int *out) {{ *out = g_table[*out] + N; }}
        template <int... N> static void get_all(int *out) {{ ((get<N><<<1, 1>>>(out)), ...); }}
        {before}
        __forceinline__ void prepare() {{
          static bool done;
          if (!done) {{ {set_up}; done = true; }}
        }}
        void RUN(int *out) {{ prepare(); get_all<0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11>(out); }}"""
    return inspect(build(nvcc, text, text, flags=["-O2"]))


def test_a_filler_is_found_among_many_kernels(nvcc):
    assert verdicts(two_files(nvcc, "", "fill<<<1, 1>>>()")) == [f"warning[{RULE}]"]


@pytest.mark.parametrize(("entry", "launch"), [("fill", "<<<1, 1>>>"), ("run", "")])
def test_a_filler_is_found_in_a_table(entry, launch, nvcc):
    table = f"""
        static void run() {{ fill<<<1, 1>>>(); }}
        static void (*fillers[])() = {{nullptr, {entry}}};
        static volatile int chosen = 1;"""

    assert verdicts(two_files(nvcc, table, f"fillers[chosen]{launch}()")) == [f"warning[{RULE}]"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("static int last = -1; if (last != v) { last = v; UPLOAD; }", [f"warning[{RULE}]"]),
        ("if (!shared) { shared = true; UPLOAD; }", [f"warning[{RULE}]"]),
        ("if (!exported) { exported = true; UPLOAD; }", [f"warning[{RULE}]"]),
        ("static int users; if (users++ == 0) UPLOAD;", [f"warning[{RULE}]"]),
        ("static int n; if (!__atomic_exchange_n(&n, 1, 5)) UPLOAD;", [f"warning[{RULE}]"]),
        ("static Set seen; if (seen.insert(v)) UPLOAD;", [f"warning[{RULE}]"]),
        ("auto &c = context(); if (!c.ready) { UPLOAD; c.ready = true; }", [f"warning[{RULE}]"]),
        ("static thread_local bool done; if (!done) { done = true; UPLOAD; }", [f"gap[{RULE}]"]),
        ("if (is_first()) UPLOAD;", [f"warning[{RULE}]"]),
        ("run_once(upload);", [f"warning[{RULE}]"]),
        ("static pthread_once_t each[8]; pthread_once(each + v, upload);", [f"warning[{RULE}]"]),
        ("run_counted(upload);", []),
        ("static int n; if (!n) OCCUPANCY(&n, get, 32, 0); UPLOAD;", []),
        ("if (!own) { own = true; UPLOAD; }", []),
        ("static Set seen; if (seen.contains(v)) UPLOAD;", []),
        ("static Set seen; seen.insert(v); if (v) UPLOAD;", []),
        ("shared = true; if (v) UPLOAD; shared = false;", []),
        ("static int calls; ++calls; if (v) UPLOAD;", []),
        ("static int n[2]; ++n[0]; if (!own) { own = true; UPLOAD; ++n[1]; }", []),
    ],
    ids=[
        "the last value",
        "a hidden inline flag",
        "an ordinary one",
        "a count of users",
        "an exchange",
        "a set",
        "a singleton's field",
        "a shared thread_local",
        "a helper that tests and sets",
        "a helper that calls once",
        "a once flag for each device",
        "a helper that always calls",
        "a kept occupancy",
        "a private thread_local",
        "a set that is only asked",
        "a set that does not decide",
        "a mark of being busy",
        "a counter",
        "counters around a private flag",
    ],
)
def test_only_a_variable_that_decides_is_a_flag(body, expected, nvcc):
    text = f"""
        #include "pthread.h"
        #define KEPT inline __attribute__((noipa))
        #define OCCUPANCY cudaOccupancyMaxActiveBlocksPerMultiprocessor
        static __constant__ int c_value;
        static __global__ void get(int *out) {{ *out = c_value; }}
        static void upload() {{ int v = 1; UPLOAD; }}
        KEPT bool is_first() {{ static bool seen; bool was = seen; seen = true; return !was; }}
        KEPT void run_once(void (*f)()) {{ static bool done; if (!done) {{ done = true; f(); }} }}
        KEPT void run_counted(void (*f)()) {{ static volatile char calls; ++calls; f(); }}
        inline bool shared;
        static thread_local bool own;
        struct Set {{
          long bits, size;
          KEPT bool contains(int v) {{ return bits >> v & 1; }}
          KEPT bool insert(int v) {{ return !contains(v) && (bits |= 1 << v); }}
        }};
        struct Context {{ int device; bool ready; }};
        KEPT Context &context() {{ static Context c; return c; }}
        extern __attribute__((visibility("default"))) bool exported;
        __forceinline__ void set(int v) {{ {body} }}
        void RUN(int *out, int v) {{ set(v); get<<<1, 1>>>(out); }}"""
    text = text.replace("UPLOAD", "cudaMemcpyToSymbol(c_value, &v, 4)")

    flags = ["-Xcompiler=-O2,-fvisibility=hidden"]

    library = build(nvcc, text + "bool exported;", text, flags=flags)

    assert verdicts(inspect(library)) == expected


ADDRESS = "void *p; cudaGetSymbolAddress(&p, g_value);"
COPY_NODE = "cudaGraphAddMemcpyNodeToSymbol(0, 0, 0, 0, g_value, out, 4, 0, cudaMemcpyDefault);"


@pytest.mark.parametrize(
    ("set_up", "download"),
    [
        ("cudaMemcpyToSymbol(g_value, out, 4);", f"{ADDRESS} cudaMemcpy(out, p, 4, TO_HOST);"),
        (f"{ADDRESS} store<<<1, 1>>>((int *)p);", "get(out);"),
        (f"{ADDRESS} cudaMemset(p, 1, 4);", f"{ADDRESS} cudaMemcpy(out, p, 4, TO_HOST);"),
        (f"{COPY_NODE} cudaGraphLaunch(0, 0);", "cudaGraphLaunch(0, 0); get(out);"),
    ],
    ids=["an upload", "a kernel that is given the address", "a second look-up", "a graph's copy"],
)
def test_set_up_beside_a_download_of_the_same_variable(set_up, download, nvcc):
    text = f"""
        #define TO_HOST cudaMemcpyDeviceToHost
        static __device__ int g_value;
        static __global__ void store(int *to) {{ *to = 1; }}
        static __attribute__((noipa)) void get(int *to) {{ cudaMemcpyFromSymbol(to, g_value, 4); }}
        inline bool done;
        void RUN(int *out) {{ if (!done) {{ done = true; {set_up} }} {download} }}"""

    assert verdicts(inspect(build(nvcc, text, text, flags=["-O2"]))) == [f"warning[{RULE}]"]


def test_a_hidden_flag_in_a_file_without_local_symbols_is_a_gap(nvcc):
    text = """
        static __constant__ int c_value;
        static __global__ void get(int *out) { *out = c_value; }
        __forceinline__ void set(int *v) { static auto done = cudaMemcpyToSymbol(c_value, v, 4); }
        void RUN(int *out) { set(out); get<<<1, 1>>>(out); }"""
    library = build(nvcc, text, text, flags=["-Xcompiler=-O2,-fvisibility=hidden"])

    without = builder.cached(["strip", "--discard-all", library], library.name)

    assert verdicts(inspect(without)) == [f"gap[{RULE}]"]


def test_a_kept_graph_whose_kernel_is_named_before_the_test(nvcc):
    text = """
        static __device__ int g_value;
        static __global__ void fill() { g_value = 1; }
        static __global__ void get(int *out) { *out = g_value; }
        inline cudaGraphExec_t ready;
        void RUN(int *out, cudaGraph_t graph, cudaGraphNode_t *node) {
          cudaKernelNodeParams launch = {(void *)fill};
          if (!ready) {
            cudaGraphAddKernelNode(node, graph, nullptr, 0, &launch);
            cudaGraphInstantiate(&ready, graph, 0);
          }
          cudaGraphLaunch(ready, 0);
          get<<<1, 1>>>(out);
        }"""

    assert verdicts(inspect(build(nvcc, text, text, flags=["-O2"]))) == [f"warning[{RULE}]"]


def with_a_filler(definition, write):
    return f"""
        static __device__ int g_table[4];
        static __global__ void fill() {{ g_table[0] = 1; }}
        static __global__ void get(int *out) {{ *out = g_table[0]; }}
        static void fill_table() {{ fill<<<1, 1>>>(); }}
        {definition}
        void RUN(int *out) {{ {write}; get<<<1, 1>>>(out); }}"""


COLLECTIONS = {
    "a queue": (
        "#include <vector>\n inline std::vector<void (*)()> queue;",
        "queue.push_back(fill_table)",
    ),
    "a list that start-up code joins": (
        "inline struct Node { void (*run)(); Node *next; } *head; static Node node{fill_table};"
        " static bool is_linked = (node.next = head, head = &node);",
        "for (Node *n = head; n; n = n->next) n->run()",
    ),
}


@pytest.mark.parametrize("form", COLLECTIONS)
def test_a_shared_collection_of_every_file_s_filler_is_no_flag(form, nvcc):
    text = with_a_filler(*COLLECTIONS[form])

    assert verdicts(inspect(build(nvcc, text, text, flags=["-O2"]))) == []


def test_a_filler_whose_only_reader_is_the_host(nvcc):
    text = """
        static __device__ int g_value = 3;
        static __global__ void fill(int v) { g_value = v; }
        __forceinline__ void set(int v) { static bool done; if (!done) { done = true; FILL; } }
        void RUN(int *out) { set(1); cudaMemcpyFromSymbol(out, g_value, 4); }"""
    text = text.replace("FILL", "fill<<<1, 1>>>(v)")

    assert verdicts(inspect(build(nvcc, text, text, flags=["-O2"]))) == [f"warning[{RULE}]"]


def test_an_untraced_filler_of_an_initialised_table_is_a_gap(nvcc):
    report = two_files(nvcc, ESCAPES, "publish<<<1, 1>>>(nullptr)", initialiser="= {1, 2}")

    assert verdicts(report) == [f"gap[{RULE}]"]


FAR = """
    template <int N> static __attribute__((noinline)) void descend() {
      if constexpr (N) descend<N - 1>(); else fill<<<1, 1>>>();
      asm volatile("");
    }"""
ESCAPES = "static __global__ void publish(int **to) { *to = g_table; }"
LARGE = 'fill<<<1, 1>>>(); asm volatile(".skip 70000, 0x90")'


@pytest.mark.parametrize(
    ("before", "set_up", "words"),
    [
        (FAR, "descend<7>()", "more than 5 calls"),
        (ESCAPES, "publish<<<1, 1>>>(nullptr)", "were not traced"),
        ("", LARGE, "larger than 64 KiB"),
    ],
    ids=["far", "untraced", "large"],
)
def test_what_is_not_followed_is_a_gap(before, set_up, words, nvcc):
    report = two_files(nvcc, before, set_up)

    assert [finding for finding in report.findings if finding.rule == RULE] == []
    (gap,) = (gap for gap in report.coverage.gaps if gap.rule == RULE)
    assert "`prepare::done`" in gap.message and words in gap.message


KEPT_AT_START_UP = {
    "a function": (
        "inline void (*kept)(); static struct Add { Add() { kept = fill_table; } } add;",
        "kept()",
    ),
    "an address": (
        "inline void *kept; static cudaError_t status = cudaGetSymbolAddress(&kept, g_table);",
        "cudaMemset(kept, 1, 4)",
    ),
    "a singleton's field": (
        "struct Hooks { long id; void (*run)(); };"
        " inline __attribute__((noipa)) Hooks &hooks() { static Hooks all; return all; }"
        " static bool is_set = (hooks().run = fill_table);",
        "hooks().run()",
    ),
    "a template's member": (
        "static __attribute__((noipa)) auto choose() { return fill_table; }"
        " template <int> struct Kept { inline static auto run = choose(); };",
        "Kept<0>::run()",
    ),
}


@pytest.mark.parametrize("form", KEPT_AT_START_UP)
def test_what_each_file_keeps_at_start_up_must_be_its_own(form, nvcc):
    def verdicts_of(definition, write):
        text = with_a_filler(definition, write)
        library = build(nvcc, text, text, flags=["-Xcompiler=-O2,-fvisibility=hidden"])
        return [verdict for verdict in verdicts(inspect(library)) if RULE in verdict]

    definition, write = KEPT_AT_START_UP[form]

    assert verdicts_of(definition, write) == [f"warning[{RULE}]"]
    assert verdicts_of(f"namespace {{ {definition} }}", write) == []


@pytest.mark.parametrize(
    ("variable", "set_up", "flags"),
    [
        ("static __managed__", "g_value = 1", []),
        ("inline __device__", "fill<<<1, 1>>>()", ["-rdc=true"]),
    ],
    ids=["a store to a managed variable", "a kernel that fills an -rdc variable"],
)
def test_a_flag_between_libraries_may_guard_set_up_that_is_no_upload(variable, set_up, flags, nvcc):
    text = f"""
        {variable} int g_value;
        static __global__ void fill() {{ g_value = 1; }}
        static __global__ void get(int *out) {{ *out = g_value; }}
        __forceinline__ void set() {{ static bool done; if (!done) {{ done = true; {set_up}; }} }}
        void run_NAME(int *out) {{ set(); get<<<1, 1>>>(out); }}"""

    libraries = [build(nvcc, text.replace("NAME", name), flags=["-O2", *flags]) for name in "ab"]

    assert severities(libraries) == ["warning"]
