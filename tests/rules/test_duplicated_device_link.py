from tests.rules.libraries import build, inspect, serious, verdicts
from tests.scenarios import builder

SCENARIO = builder.HERE / "clean-rdc-state-set-in-each-library"


def libraries(nvcc, folder, exports, *, is_needed):
    """Each calls `state_init`, and then launches a kernel that reads what it wrote."""
    script = folder / "exports.map"
    script.write_text(f"{{ global: run_*; {exports} local: *; }};")
    common = [nvcc, "-arch=sm_90", "-Xcompiler=-fPIC"]
    objects = {
        name: builder.cached(
            [*common, *builder.LEAN, "-rdc=true", "-c", SCENARIO / f"{name}.cu"],
            f"{name}.o",
            reads=sorted(SCENARIO.glob("*.cu*")),
        )
        for name in ("core", "comm", "state")
    }

    def link(name, *flags):
        command = [*common, "-shared", objects[name], objects["state"], *flags]
        command += [f"-Xlinker=--version-script={script.name}"]
        return builder.cached(command, f"lib{name}.so", reads=[script], folder=folder)

    core = link("core")
    needs = ["-Xlinker=--no-as-needed", f"-L{core.parent}", "-lcore"] if is_needed else []
    return [core, link("comm", *needs)]


def test_a_shared_registration_is_an_error_where_one_needs_the_other(nvcc, tmp_path):
    report = inspect(libraries(nvcc, tmp_path, "__cudaRegisterLinked*;", is_needed=True))

    assert verdicts(report) == ["error[duplicated-device-link]"]
    assert serious(report)[0].path.endswith("libcore.so")


def test_a_shared_writer_fills_only_the_first_copy(nvcc, tmp_path):
    report = inspect(libraries(nvcc, tmp_path, "*state_init*;", is_needed=False))

    assert verdicts(report) == ["warning[duplicated-device-link]"]
    assert "can write the copy of `d_world_size`" in serious(report)[0].message


def test_libraries_that_hide_the_shared_code_keep_their_own_state(nvcc, tmp_path):
    assert verdicts(inspect(libraries(nvcc, tmp_path, "", is_needed=True))) == []


def test_a_reader_whose_only_writer_is_an_inline_function_that_it_may_not_call_is_a_gap(nvcc):
    header = """
        inline __device__ int g_state;
        static __global__ void get(int *out) { *out = g_state; }
        #define KEEP(at) cudaGetSymbolAddress(at, g_state)\n"""
    reader = """
        __attribute__((used)) inline void place(void **at) { KEEP(at); }
        void read(int *out) { get<<<1, 1>>>(out); }"""
    writer = "void both(int **at) { KEEP((void **)at); get<<<1, 1>>>(*at); }"
    options = {"flags": ["-rdc=true"], "link_flags": ["-Xlinker=-Bsymbolic"]}

    report = inspect([build(nvcc, header + text, **options) for text in (reader, writer)])

    assert verdicts(report) == ["gap[duplicated-device-link]"]
