"""What kernels do with variables, on every encoding."""

import re
import subprocess
from pathlib import Path

import pytest

from linkcheck.model.device import Access, Architecture, Space
from tests.device import accesses
from tests.device.accesses import ARCHITECTURES, BUILDS, SOURCE
from tests.scenarios import builder

VERBS = {"reads": Access.READ, "writes": Access.WRITE, "leaks": Access.UNTRACED}


@pytest.fixture(scope="module", params=BUILDS)
def kind(request):
    return request.param


@pytest.fixture(params=ARCHITECTURES)
def image(request, kind, each_nvcc):
    with accesses.entries(accesses.build(each_nvcc, kind)) as entries:
        yield accesses.image(entries[request.param])


def by_plain_name(image):
    """-rdc puts a prefix before a static variable's name."""
    return {name.rpartition("_")[2]: variable for name, variable in image.variables.items()}


def test_every_kernel_does_what_its_name_says(image):
    assert image.kernels == set(re.findall(r"__global__ void (\w+)", SOURCE.read_text()))
    variables = by_plain_name(image)
    found, wanted = {}, {}
    for kernel in image.kernels:
        claims = re.findall(r"(reads|writes|leaks)_([a-z]+)", kernel)
        wanted |= {(kernel, name): VERBS[verb] for verb, name in claims}
        for name, variable in variables.items():
            if access := image.code.access(kernel, variable.name):
                found[kernel, name] = access
    assert found == wanted


def test_a_guarded_store_is_not_credited_to_its_register_s_last_address(nvcc, tmp_path):
    """Here the store to `out` reuses, under a predicate, the register that pointed at `shift`."""
    (source := tmp_path / "guarded.cu").write_text("""
        __device__ int4 roots[2];
        __device__ int shift, lanes[16];
        __device__ char calls;
        __constant__ float2 before[4], places[3];
        __device__ short weights[16];
        extern "C" __global__ void compare(float* out, int i) {
          if (out[1] > float(sqrt(double(roots[i & 1].y))) * float(i << shift) *
                       float(__shfl_sync(~0, i, lanes[0])) * out[int(places[i & 1].y)] *
                       float(weights[threadIdx.x])) *out = 1;
          calls += 1;
        }""")
    command = [nvcc, "-fatbin", "-gencode=arch=compute_80,code=sm_90", source.name]
    path = builder.cached(command, "guarded.fatbin", reads=[source], folder=tmp_path)

    with accesses.entries(path) as entries:
        code = accesses.image(entries["sm_90"]).code
        assert code.access("compare", "shift") is Access.READ
        assert code.access("compare", "calls") is Access.WRITE


def test_a_call_through_a_pointer_does_what_its_possible_callees_do(nvcc, kind, tmp_path):
    (source := tmp_path / "indirect.cu").write_text("""
        __device__ int always, sometimes, never, returned;
        static __device__ __noinline__ void store(int value) { always = value; }
        static __device__ int* one(int value) { store(never); sometimes = value; return nullptr; }
        static __device__ int* two(int value) { store(value); return &returned; }
        extern "C" __global__ void call(int* out, int i) {
          int* (*volatile callee)(int) = i ? one : two;
          callee(i);
          *out = always + sometimes + never + returned;
        }""")
    command = [nvcc, "-fatbin", *BUILDS[kind], *accesses.TARGETS, source.name]
    path = builder.cached(command, "indirect.fatbin", reads=[source], folder=tmp_path)

    with accesses.entries(path) as entries:
        for architecture, image in ((a, accesses.image(entries[a])) for a in ARCHITECTURES):
            assert {name: image.code.access("call", name) for name in image.variables} == {
                "always": Access.WRITE,
                "sometimes": Access.UNTRACED,
                "never": Access.READ,
                "returned": Access.UNTRACED,
            }, architecture


def test_variables(image):
    variables = by_plain_name(image)
    described = {name: (v.size, v.space, v.starts_zero) for name, v in variables.items()}
    assert described["table"] == (256, Space.DEVICE, False)
    assert described["wide"] == (128, Space.DEVICE, True)
    assert described["third"] == (256, Space.CONSTANT, True)


def test_toolkit_is_the_compilers(image, each_nvcc):
    version = subprocess.run([each_nvcc, "--version"], capture_output=True, text=True).stdout
    assert f"release {image.toolkit}," in version


def test_only_the_empty_kernel_is_empty(image):
    assert image.empty_kernels == {"none__empty": 9}


def test_static_shared_memory_leaves_out_what_is_reserved(image):
    assert image.static_shared_memory == {"reads_table__asynchronously": 256}
    assert image.static_shared_memory["none"] == 0


def test_debug_builds_are_recognised(image, kind):
    assert image.is_debug == (kind == "debug")


def test_kernels_are_located_where_the_build_has_lines(image, kind):
    lines = SOURCE.read_text().splitlines()
    for kernel in image.kernels:
        location = image.code.location(kernel)
        if kind == "relocatable":
            assert location is None
        else:
            assert Path(location.file).name == SOURCE.name
            assert f"void {kernel}(" in lines[location.line - 1]


def test_machine_code_newer_than_any_tested_is_not_decoded(nvcc):
    with accesses.entries(accesses.build(nvcc, "optimised")) as entries:
        future = entries["sm_120"]._replace(architecture=Architecture(is_ptx=False, sm=130))
        image = accesses.image(future)
        assert "none__empty" in image.kernels
        assert (image.code, image.empty_kernels) == (None, {})
        assert "sm_121" in image.problem
