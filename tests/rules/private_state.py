"""A private variable with a kernel that writes it and one that reads it, for tests of routes."""

from tests.rules.libraries import inspect, verdicts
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
