"""Routes through host code that was linked or compiled in an unusual way."""

import subprocess

import pytest

from tests.rules.libraries import MERGE, build, inspect, linker, serious, verdicts
from tests.rules.private_state import (
    BLANK,
    INITIALISED,
    MERGED_WRITERS,
    READ,
    WRITE,
    both_ways,
    entry,
)
from tests.scenarios import builder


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
    flags = ["-Xcompiler=-O2,-fno-inline,-pg"]

    report = inspect(build(nvcc, text, text, flags=flags))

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


def test_a_function_that_the_linker_moved_is_still_its_own_file_s(nvcc):
    header = BLANK + f"KEPT inline void fetch(int *out) {{ {READ} }}"
    start_up = f"__attribute__((constructor)) static void start() {{ {WRITE} fetch(nullptr); }}"

    library = build(nvcc, header + entry(WRITE + "fetch(out);"), header + start_up, flags=["-O2"])

    assert "error[merged-helper]" in both_ways(library)


def test_an_ordinary_function_is_placed_without_its_file_s_own_launchers(nvcc):
    """All that is left of each file's own code is its constructor and one function."""
    header = INITIALISED.replace("static __global__", "inline __global__")
    flags = ["-rdc=true", "-Xcompiler=-Os,-ffunction-sections"]
    files = header + entry(READ), header + entry(WRITE + READ)

    library = build(nvcc, *files, flags=flags, link_flags=[*linker("lld"), "-Xlinker=--icf=all"])

    assert both_ways(library) == ["warning[merged-launcher]"]


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-Os"])
def test_a_file_s_static_functions_stay_with_it_though_they_use_another_s_copy(level, nvcc):
    """All that each file's code shows of its own is nvcc's start-up code."""
    header = INITIALISED.replace("static __global__", "template <int = 0> static __global__")
    header += """
        KEPT inline void fetch(int *out) { cudaMemcpyFromSymbol(out, g_state, 4); }
        KEPT static void step(int *out) { fetch(out); *out += 1; }"""
    files = header + entry(WRITE + "step(out);"), header + entry("step(out);")

    library = build(nvcc, *files, flags=[f"-Xcompiler={level}"])

    assert both_ways(library) == ["warning[merged-helper]"]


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


def test_functions_that_precede_their_file_s_start_up_code_are_a_gap(nvcc):
    text = BLANK + entry("cudaMemcpyToSymbol(g_state, out, 4);")

    library = build(nvcc, text, text, flags=["-Xcompiler=-O2,-fno-toplevel-reorder"])

    assert verdicts(inspect(builder.stripped(library))) == ["gap[merged-helper]"]


def test_a_launcher_that_was_folded_into_that_of_a_dropped_kernel(each_nvcc):
    if "release 12" not in subprocess.check_output([each_nvcc, "--version"], text=True):
        pytest.skip("from CUDA 13 each stub has a variable of its own, and none are folded")
    header = "namespace { __global__ void get(int *out) { *out = 1; } }"
    idle = header + "__global__ void other() {} void RUN() { other<<<1, 1>>>(); }"
    user = header + "void RUN(int *out) { get<<<1, 1>>>(out); }"
    link_flags = [*linker("lld"), "-Xlinker=--icf=all"]

    def verdicts_of(*files):
        flags = ["-rdc=true", "-Xcompiler=-O2,-ffunction-sections,-fdata-sections"]
        return verdicts(inspect(build(each_nvcc, *files, flags=flags, link_flags=link_flags)))

    assert verdicts_of(idle, user) == ["warning[differing-copies]"]
    assert verdicts_of(user, user) == []


def test_a_profiler_s_hook_does_not_make_a_device_function_its_own_caller(nvcc):
    text = "__device__ int one() { return 1; } __global__ void fill(int *out) { *out = one(); }"

    library = build(nvcc, text, flags=["-Xcompiler=-O1,-finstrument-functions"])

    assert verdicts(inspect(library)) == []


def test_a_managed_variable_s_registration_is_followed_past_a_stack_check(nvcc):
    header = BLANK.replace("__device__", "__managed__")
    header += "KEPT inline void store() { g_state = 1; }"
    text = header + entry("store();" + READ)
    host = "-Xcompiler=-Os,-mcmodel=large,-fstack-protector-all,-fno-plt"

    library = build(nvcc, text, text, flags=["-rdc=true", host])

    assert both_ways(library) == ["error[merged-helper]"]


@pytest.mark.parametrize(
    ("before", "expected"),
    [("0x90, 0x90", ["error[unwritten-copy]"]), ("0x48, 0xb8", [])],
    ids=["after padding", "within a constant"],
)
def test_bytes_that_only_look_like_a_call_to_another_file_are_none(before, expected, nvcc):
    hidden = 'extern "C" __attribute__((visibility("hidden")))'
    owner = BLANK + f"{hidden} void fetch(int *out) {{ {READ} }}"
    code = f".skip 70000, 0x90; .byte {before}; call fetch; nop; nop; nop"

    library = build(nvcc, owner, BLANK + entry(f'{WRITE} asm volatile("{code}");'))

    assert both_ways(library) == expected
