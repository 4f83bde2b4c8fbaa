"""Which copy each library reaches, when two are loaded together."""

import pytest

import linkcheck
from tests.host.hosts import Host
from tests.rules.libraries import build, verdicts
from tests.rules.private_state import (
    BLANK,
    INITIALISED,
    MERGED_WRITERS,
    READ,
    WRITE,
    entry,
)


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


@pytest.mark.parametrize("runtime", [[], ["-l:libcudart.so.13"]], ids=["static", "shared"])
def test_an_exported_managed_variable_points_at_either_library_s_copy(runtime, nvcc):
    text = """
        __managed__ int g_state;
        static __global__ void put() { g_state = 1; }
        __attribute__((noinline)) inline void store() { put<<<1, 1>>>(); }
        int RUN() { store(); cudaDeviceSynchronize(); return g_state; }"""
    paths = [
        build(nvcc, text.replace("RUN", name), flags=["-rdc=true"], link_flags=runtime)
        for name in ("first", "second")
    ]

    (finding,) = (
        f for f in linkcheck.inspect(paths).findings if f.rule == "duplicated-device-link"
    )

    assert "calls can write the copy" in finding.message


def test_libraries_share_the_handle_of_an_exported_inline_kernel(nvcc):
    header = INITIALISED + "inline __global__ void look(int *out) { *out = g_state; }"
    flags = ["-rdc=true", "-device-entity-has-hidden-visibility=false"]
    paths = [
        build(nvcc, text, flags=flags, link_flags=["-Xlinker=-Bsymbolic"])
        for name, write in (("first", ""), ("second", WRITE))
        for text in [header + entry(f"{write} look<<<1, 1>>>(out);").replace("RUN", name)]
    ]

    assert "warning[interposed-helper]" in verdicts(linkcheck.inspect(paths))


@pytest.mark.parametrize(
    "source", ["an inline table of kernels", "a function that returns the kernel"]
)
def test_a_kernel_s_address_is_of_no_use_to_another_runtime(source, nvcc):
    definition, write = MERGED_WRITERS[source]

    def verdicts_of(text):
        texts = (BLANK + definition + text.replace("RUN", name) for name in ("first", "second"))
        return verdicts(linkcheck.inspect([build(nvcc, text) for text in texts]))

    assert verdicts_of(entry(write)) == ["warning[interposed-launcher]"]
    assert verdicts_of(f"inline void all(int index) {{ {write} }}" + entry("all(index);")) == []


@pytest.mark.parametrize(
    "use",
    [
        "kernel<<<1, 1>>>(1);",
        "cudaKernelNodeParams p{(void *)kernel}; cudaGraphAddKernelNode(0, 0, 0, 0, &p);",
    ],
    ids=["a launch", "a graph"],
)
def test_a_shared_helper_is_given_a_kernel_from_a_getter(use, nvcc):
    text = (
        BLANK
        + f"""
        KEPT inline void launch(void (*kernel)(int)) {{ {use} }}
        KEPT static auto kernel() {{ return put; }}"""
    )
    paths = [build(nvcc, text + entry("launch(kernel());").replace("RUN", n)) for n in "ab"]

    assert verdicts(linkcheck.inspect(paths)) == ["warning[interposed-launcher]"]


def test_a_launcher_gives_out_no_kernel_though_it_names_itself(nvcc):
    text = "inline __global__ void fill(int *out) { *out = 1; } void RUN() { fill<<<1, 1>>>(0); }"
    flags = ["-device-entity-has-hidden-visibility=false"]
    paths = [
        build(nvcc, text.replace("RUN", name), flags=flags, link_flags=link_flags)
        for name, link_flags in (("first", []), ("second", ["-l:libcudart.so.13"]))
    ]

    (finding,) = (f for f in linkcheck.inspect(paths).findings if f.rule == "interposed-launcher")

    assert "1 kernel launcher" in finding.message


def test_an_error_that_another_library_s_exports_hide_depends_on_load_order(nvcc):
    header = BLANK + f"KEPT inline void fetch(int *out) {{ {READ} }} void store();"
    store, run = f"void store() {{ {WRITE} }}", entry("store(); fetch(out);")
    faulty = build(nvcc, header + run, header + run + store)
    whole = build(nvcc, header + run.replace("RUN", "other") + store)

    assert verdicts(linkcheck.inspect(faulty)) == ["error[merged-helper]"]
    assert "warning[merged-helper]" in verdicts(linkcheck.inspect([faulty, whole]))


def test_a_mended_build_hides_no_error_of_the_old_one(nvcc):
    text = BLANK + f"KEPT inline void fetch(int *out) {{ {READ} }}" + entry(WRITE + "fetch(out);")
    mended = text.replace("inline", "static")

    report = linkcheck.inspect([build(nvcc, text, text), build(nvcc, mended, mended)])

    assert "error[merged-helper]" in verdicts(report)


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


def test_an_interposed_function_may_lie_in_a_file_that_has_no_copy(nvcc):
    header = """
        __attribute__((visibility("hidden"))) void store();
        __attribute__((noinline)) static void inner() { store(); }
        __attribute__((noinline)) inline void outer() { inner(); }"""
    owner = BLANK + header + f"void store() {{ {WRITE} }}"

    first = build(nvcc, header + "void first() { outer(); }", owner, flags=["-O1"])
    second = build(nvcc, owner + entry("outer();" + READ), flags=["-O1"])

    assert verdicts(linkcheck.inspect([first, second])) == ["warning[interposed-helper]"]
