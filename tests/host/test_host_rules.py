"""The rules that read host code, on both kinds of host, optimised and not."""

import re
import shutil

import pytest

import linkcheck
from linkcheck import ExitCode
from linkcheck.model.targets import SHARED_MEMORY_LIMITS
from linkcheck.recover.host import code
from tests.host.hosts import HERE, Host, each_host
from tests.rules.libraries import build, verdicts
from tests.scenarios import builder


def findings(rule, *paths, **options):
    return [f for f in linkcheck.inspect(paths, **options).findings if f.rule == rule]


def sources(scenario):
    return sorted((builder.HERE / scenario).glob("*.cu"))


@each_host
def test_every_way_to_ask_for_shared_memory(host, nvcc):
    library = host.library(nvcc, [HERE / "shared_memory.cu"])

    for path in (library, host.stripped(library)):
        errors = [f for f in findings("shared-memory-limit", path) if f.severity == "error"]
        assert dict(
            re.search(r"`(\w+)`.* for (\S+) bytes", f.message).groups() for f in errors
        ) == {
            "over_directly": "240,001",
            "over_in_variable": "240,002",
            "over_through_helper": "240,003",
            "over_in_helper": "240,004",
            "over_from_function": "240,005",
            "over_for_floats": "240,006",
        }
        (warning,) = [f for f in findings("shared-memory-limit", path) if f.severity == "warning"]
        assert "`over_but_guarded` cannot launch on any GPU" in warning.message


@each_host
def test_a_request_in_large_code_is_found_or_is_a_gap(host, nvcc):
    report = linkcheck.inspect(host.stripped(host.library(nvcc, [HERE / "large_functions.cu"])))

    errors = [finding.message for finding in report.findings if finding.severity == "error"]
    assert sorted(re.search(r"`(\w+)`", message)[1] for message in errors) == [
        *("over_in_large_function", "over_through_five_helpers", "over_through_large_helper")
    ]
    assert [gap.message for gap in report.coverage.gaps] == [
        "1 call to cudaFuncSetAttribute could not be followed",
        "it asks for 240,004 bytes of shared memory for an unidentified kernel",
    ]


def test_the_shared_memory_of_an_unknown_gpu_is_a_gap(nvcc, monkeypatch):
    (library,) = builder.build("shared-memory-over-limit", nvcc)

    def gaps(**options):
        return [gap.message for gap in linkcheck.inspect(library, **options).coverage.gaps]

    assert gaps(targets=["sm_130"]) == ["the shared memory of sm_130 is not known"]
    monkeypatch.delitem(SHARED_MEMORY_LIMITS, 90)
    assert gaps() == ["the shared memory of sm_90 is not known"]


def test_shared_memory_is_a_note_unless_the_gpu_is_a_target(nvcc):
    (library,) = builder.build("shared-memory-over-target", nvcc)

    def severities(*targets):
        return [f.severity for f in findings("shared-memory-limit", library, targets=targets)]

    assert severities() == severities("sm_90") == severities("sm_86") == ["note"]
    assert severities("sm_90", "sm_120") == severities("sm_121") == ["warning"]


@each_host
def test_every_kind_of_once_flag(host, nvcc):
    plugins = [host.library(nvcc, [HERE / "once_flags.cu"], name) for name in ("a.so", "b.so")]

    flagged = findings("shared-once-flag", *map(host.stripped, plugins))

    guards = set(re.findall(r"guard_\w+", (HERE / "once_flags.cu").read_text())) - {"guard_"}
    assert sorted(re.search(r"`(\w+)::", f.message)[1] for f in flagged) == sorted(guards)
    assert findings("shared-once-flag", plugins[0]) == []


def test_builds_of_one_library_in_a_folder_are_not_compared(nvcc, tmp_path):
    for level in ("-O0", "-O2"):
        library = Host("x86-64", level).library(nvcc, [HERE / "once_flags.cu"])
        shutil.copy(library, tmp_path / f"libplugin{level}.so")

    assert findings("shared-once-flag", tmp_path) == []
    assert findings("shared-once-flag", *tmp_path.iterdir()) != []


@pytest.mark.parametrize(
    ("scenario", "rule"),
    [
        ("once-flag-shared-by-plugins", "shared-once-flag"),
        ("exported-launcher-two-runtimes", "interposed-launcher"),
    ],
)
def test_different_libraries_in_a_folder_are_compared(scenario, rule, nvcc, tmp_path):
    for library in builder.build(scenario, nvcc):
        shutil.copy(library, tmp_path)

    assert [f.severity for f in findings(rule, tmp_path)] == ["warning"]


@pytest.mark.parametrize(
    ("scenario", "host", "errors"),
    [
        ("inline-launcher-static-kernel", Host("x86-64", "-O0"), 1),
        ("inline-launcher-static-kernel", Host("aarch64", "-O2"), 1),
        ("inline-method-nested-upload", Host("x86-64", "-O2"), 1),
        ("inline-method-nested-upload", Host("aarch64", "-O0"), 1),
        ("template-helper-launches-reader", Host("aarch64", "-O0"), 1),
        ("clean-self-contained-helper", Host("aarch64", "-O2"), 0),
    ],
    ids=str,
)
def test_merged_helpers_built_another_way(scenario, host, errors, nvcc):
    library = host.library(nvcc, sources(scenario))

    for path in (library, host.stripped(library)):
        serious = [f for f in linkcheck.inspect(path).findings if f.severity != "note"]
        assert [(f.severity, f.rule) for f in serious] == [("error", "merged-helper")] * errors


@pytest.mark.parametrize(
    ("scenario", "level"),
    [("inline-launcher-static-kernel", "-Os"), ("shared-memory-over-limit", "-O0")],
)
def test_relocatable_code_without_a_linkage_table(scenario, level, nvcc):
    flags = ("-rdc=true", "-O0", f"-Xcompiler={level},-fno-plt,-ffunction-sections")
    variant = builder.Variant(flags, link_flags=("-Xlinker=--gc-sections",))
    (library,) = builder.build(scenario, nvcc, variant)

    for path in (library, builder.stripped(library)):
        errors = [
            f"error[{f.rule}]" for f in linkcheck.inspect(path).findings if f.severity == "error"
        ]
        assert errors == builder.load(scenario)["findings"]


def test_a_launch_helper_is_found_in_optimised_code(each_nvcc):
    optimised = builder.Variant(flags=("-O2",))
    libraries = builder.build("exported-launcher-two-runtimes", each_nvcc, optimised)

    (finding,) = findings("interposed-launcher", *map(builder.stripped, libraries))

    assert "launch_single" in finding.evidence[0].subject


def test_libraries_that_share_a_runtime_may_share_a_launcher(nvcc):
    host, scenario = Host("x86-64", "-O0"), "exported-kernel-two-runtimes"
    flags = builder.load(scenario)["flags"][1:]
    libraries = [host.library(nvcc, [s], f"lib{s.stem}.so", flags) for s in sources(scenario)]

    assert findings("interposed-launcher", *libraries) == []
    notes = findings("exported-launchers", *libraries)
    assert [note.message.partition(",")[0] for note in notes] == [
        "1 of 1 kernel launcher is exported"
    ] * 2


def test_a_launcher_shared_within_one_runtime_fills_one_library_s_table(nvcc):
    host, scenario = Host("x86-64", "-O0"), "merged-stub-private-table"
    flags = ["-static-global-template-stub=false", "-device-entity-has-hidden-visibility=false"]
    libraries = [host.library(nvcc, [s], f"lib{s.stem}.so", flags) for s in sources(scenario)]

    (finding,) = findings("interposed-helper", *libraries)

    assert "`fill_table` may write the copy of `g_table`" in finding.message


def test_a_missing_device_link_fails_a_library_and_not_an_object(nvcc):
    (library,) = builder.build("missing-device-link", nvcc)
    (source,) = sources("missing-device-link")
    command = [nvcc, *builder.gencode(["sm_90"]), *builder.LEAN, "-rdc=true", "-c", source]
    unlinked = builder.cached(command, "count.o", reads=[source])

    report = linkcheck.inspect(library)

    assert (report.exit_code, report.findings[0].sources) == (ExitCode.FAILED, ("count.cu",))
    assert linkcheck.inspect(unlinked).exit_code is ExitCode.PASSED


def test_a_library_without_device_code_lacks_another_one_s_launcher(nvcc):
    host, folder = Host("x86-64", "-O2"), builder.HERE / "template-stub-made-local"
    local = ["-static-global-template-stub=true"]
    kernels = host.library(nvcc, [folder / "kernel.cu"], "libkernels.so", local)
    caller = host.library(nvcc, [folder / "caller.cpp"], "libcaller.so")

    report = linkcheck.inspect([kernels, caller])

    assert [(f.rule, f.path) for f in report.findings] == [("undefined-launcher", str(caller))]
    assert report.exit_code is ExitCode.FAILED


def test_without_an_unwind_table_functions_are_found_in_the_code(nvcc):
    flags, files = ["-Wl,--no-eh-frame-hdr"], sources("inline-launcher-static-kernel")
    library = Host("x86-64", "-O0").library(nvcc, files, link_flags=flags)

    for report in map(linkcheck.inspect, (library, builder.stripped(library))):
        assert verdicts(report) == ["error[merged-helper]"]


@pytest.mark.parametrize("machine", ["x86-64", "aarch64"])
def test_searching_for_the_initializers_that_register_changes_nothing(machine, nvcc, monkeypatch):
    library = Host(machine, "-O2").library(nvcc, sources("inline-launcher-static-kernel"))
    from_all = linkcheck.inspect(library)

    monkeypatch.setattr(code, "_MANY_INITIALIZER_BYTES", 0)

    assert linkcheck.inspect(library) == from_all and from_all.findings


def test_where_functions_cannot_be_found_coverage_names_the_rules(nvcc):
    flags, files = ["-Wl,--no-eh-frame-hdr"], sources("inline-launcher-static-kernel")
    library = Host("aarch64", "-O0").library(nvcc, files, link_flags=flags)

    gaps = linkcheck.inspect(library).coverage.gaps

    assert {gap.rule for gap in gaps} >= {"merged-helper", "shared-memory-limit"}


LARGE, NO_UNWIND = "-mcmodel=large", "-fno-exceptions,-fno-asynchronous-unwind-tables"


@pytest.mark.parametrize(
    ("scenario", "flags"),
    [
        ("merged-reader-host-upload", LARGE),
        ("inline-launcher-static-kernel", LARGE),
        ("constant-uploaded-in-other-file", LARGE),
        ("shared-memory-over-limit", LARGE),
        ("constant-uploaded-in-other-file", "-fsanitize=address"),
        ("inline-launcher-static-kernel", NO_UNWIND),
        ("shared-memory-over-limit", NO_UNWIND),
    ],
)
def test_code_generation_flags_hide_nothing(scenario, flags, nvcc):
    (library,) = builder.build(scenario, nvcc, builder.Variant(("-O2", f"-Xcompiler={flags}")))

    for report in map(linkcheck.inspect, (library, builder.stripped(library))):
        assert verdicts(report) == builder.load(scenario)["findings"]


def test_far_code_is_followed_in_an_object_and_a_fixed_address_program(nvcc, tmp_path):
    (source := tmp_path / "far.cu").write_text("""
        __global__ void fill(int *out) { *out = 1; }
        int main() { fill<<<1, 2048>>>(nullptr); }""")
    command = [nvcc, "-arch=sm_80", "-O2", *builder.LEAN, f"-Xcompiler=-fPIC,{LARGE}", "-c"]
    unlinked = builder.cached([*command, source.name], "far.o", reads=[source], folder=tmp_path)
    program = builder.cached([nvcc, "-arch=sm_80", "-Xcompiler=-no-pie", unlinked], "far")

    for path in (unlinked, program):
        assert verdicts(linkcheck.inspect(path)) == ["error[block-size-limit]"]


def test_files_that_share_a_flag_fill_only_one_copy(nvcc):
    text = """
        static __constant__ int c_shared, c_own;
        static __device__ int g_table;
        static __global__ void fill() { g_table = 1; }
        static __global__ void get(int *out) { *out = c_shared + c_own + g_table; }
        #define ONCE(work) static bool done; if (!done) { work; done = true; }
        __forceinline__ void upload(int *v) { ONCE(cudaMemcpyToSymbol(c_shared, v, 4)) }
        __forceinline__ void launch() { ONCE((fill<<<1, 1>>>())) }
        static void upload_own(int *v) { ONCE(cudaMemcpyToSymbol(c_own, v, 4)) }
        void RUN(int *v) { upload(v); launch(); upload_own(v); get<<<1, 1>>>(v); }"""
    library = build(nvcc, text, text, flags=["-O2"])

    for path in (library, builder.stripped(library)):
        found = [re.findall("`(.*?)`", f.message) for f in findings("shared-once-flag", path)]
        assert sorted(found) == [["c_shared", "upload::done"], ["g_table", "launch::done"]]

    hidden = builder.stripped(
        build(nvcc, text, text, flags=["-O2", "-Xcompiler=-fvisibility=hidden"])
    )
    assert [gap.rule for gap in linkcheck.inspect(hidden).coverage.gaps] == ["shared-once-flag"] * 2
