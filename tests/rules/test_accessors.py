"""Uses of a variable that do not plainly name it."""

import pytest

from tests.rules.libraries import MERGE, build, inspect, serious, verdicts
from tests.rules.private_state import (
    BLANK,
    INITIALISED,
    READ,
    WRITE,
    both_ways,
    entry,
)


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
