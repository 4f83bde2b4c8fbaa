"""Times `linkcheck inspect` beside `cuobjdump -symbols`, and shows how it scales.

    python -m tests.benchmarks.inspect_speed [--runs N] [--library PATH] [--environment PATH]
        [--cublas PATH] [large|environment|cliffs|archive|small|scaling ...]

`large` downloads Transformer Engine's wheel unless a library is given. `environment` reads this
Python's packages unless a folder is given. `cliffs` downloads wheels, and `archive` downloads
cuBLAS with micromamba unless a folder is given. The others need nvcc.

Each time is the median of the runs, after one that warms the file and bytecode caches. Memory is
watched in one more, since watching takes time.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from linkcheck.toolchain import find_nvcc
from tests.corpus import wheels
from tests.inputs import samples
from tests.scenarios.builder import cached

INSPECT = [sys.executable, "-m", "linkcheck", "inspect"]


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def run_once(command, scratch, watch_memory=False):
    # An installed package has its bytecode; a checkout may have been told to write none.
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(scratch / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    start, together = time.perf_counter(), 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment, cwd=scratch)
    while not (ended := os.wait4(process.pid, os.WNOHANG if watch_memory else 0))[0]:
        together = max(together, kilobytes(process.pid))
        time.sleep(0.01)
    wall, (_, status, usage) = time.perf_counter() - start, ended
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{command} exited with {process.returncode}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, max(usage.ru_maxrss, together) * 1024 / 1e6)


def kilobytes(process):
    """With its children, and with a page that they share counted once."""
    try:
        own = re.search(r"Pss: +(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text())
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
    except (ProcessLookupError, FileNotFoundError):
        return 0
    return int(own[1]) + sum(map(kilobytes, children))


def measure(title, commands, runs, scratch):
    """The commands take turns, so that a noisy spell hits them alike."""
    for command in commands.values():
        run_once(command, scratch)
    rounds = [[run_once(c, scratch) for c in commands.values()] for _ in range(runs)]
    print(f"\n| {title} | Wall s | Range | CPU s | Peak MB |\n|---|---|---|---|---|")
    costs = []
    for (label, command), tries in zip(commands.items(), zip(*rounds, strict=True), strict=True):
        walls, cpus, _ = zip(*tries, strict=True)
        memory = run_once(command, scratch, watch_memory=True).megabytes
        costs.append(cost := Cost(statistics.median(walls), statistics.median(cpus), memory))
        spread = f"{min(walls):.2f} to {max(walls):.2f}"
        print(f"| {label} | {cost.wall:.2f} | {spread} | {cost.cpu:.2f} | {memory:,.0f} |")
    return costs


def beside_cuobjdump(library, runs, scratch, others=()):
    from_pypi = (p for folder in sys.path for p in Path(folder).glob("nvidia/cu*/bin/cuobjdump"))
    cuobjdump = next(from_pypi, None) or shutil.which("cuobjdump") or sys.exit("no cuobjdump")
    commands = {
        "linkcheck inspect": [*INSPECT, library],
        "cuobjdump -symbols": [cuobjdump, "-symbols", library],
        **dict(others),
    }
    title = f"{library.name}, {library.stat().st_size / 1e6:,.2f} MB"
    ours, theirs, *_ = measure(title, commands, runs, scratch)
    wall, cpu, memory = (a / b for a, b in zip(ours, theirs, strict=True))
    print(f"| ratio | {wall:.2f} | | {cpu:.2f} | {memory:.2f} |")


def large(options, scratch):
    library = options.library
    if not library:
        wheel = wheels.wheel("transformer-engine-cu12==2.20.2")
        (library,) = wheels.unpack(wheel, scratch, "libtransformer_engine.so")
    floor = [sys.executable, Path(__file__).with_name("inflate_only.py"), library.resolve()]
    beside_cuobjdump(library.resolve(), options.runs, scratch, {"inflating alone": floor})


def environment(options, scratch):
    folder = options.environment or Path(sysconfig.get_path("platlib"))
    measure(folder, {"linkcheck inspect": [*INSPECT, folder.resolve()]}, options.runs, scratch)


def cliffs(options, scratch):
    """Each is hard for one analysis: once flags, PTX, the call graph, launches, and constants."""
    requirements = ["kedm-cuda12x==0.10.1", "catboost==1.2.10", "open3d==0.20.0"]
    requirements += ["sgl-kernel==0.3.21"]
    commands = {each: [*INSPECT, wheels.wheel(each, python="3.12")] for each in requirements}
    commands["bitsandbytes==0.50.2"] = [*INSPECT, wheels.wheel("bitsandbytes==0.50.2", "aarch64")]
    measure("Wheel", commands, options.runs, scratch)


def archive(options, scratch):
    folder = options.cublas or wheels.CACHE / "cublas"
    if not folder.exists():
        create = ["micromamba", "create", "--yes", "--no-deps", "-c", "conda-forge", "-p", folder]
        subprocess.run([*create, "libcublas=12.8.4.1", "libcublas-static=12.8.4.1"], check=True)
    files = (next(folder.rglob(name)) for name in ("libcublasLt.so.*", "libcublasLt_static.a"))
    commands = {file.name: [*INSPECT, file.resolve()] for file in files}
    shared, static = measure("cuBLASLt", commands, options.runs, scratch)
    print(f"| ratio | {static.wall / shared.wall:.2f} | | {static.cpu / shared.cpu:.2f} | |")


def small(options, scratch):
    nvcc = find_nvcc()
    link = [*nvcc.command, samples.SM_80, "-shared", *samples.objects(nvcc.path)]
    beside_cuobjdump(samples.make(link, "libsample.so"), options.runs, scratch)


def generated(modules, kernels, scratch):
    """Every module has every kernel, merged, and each kernel writes its module's table."""
    launches = "".join(f"  fill<{n}><<<1, 1>>>();\n" for n in range(kernels))
    (source := scratch / "module.cu").write_text(
        "static __device__ int g_table[8];\n"
        "template <int N> __global__ void fill() { g_table[N % 8] = N; }\n"
        "static __global__ void read_table(int* out) { *out = g_table[threadIdx.x]; }\n"
        "__attribute__((used)) static void run(int* out) {\n"
        f"{launches}  read_table<<<1, 1>>>(out);\n}}\n"
    )
    nvcc = find_nvcc().path
    flags = [*samples.compile_flags(nvcc), samples.SM_80, "-O1", "-Xcompiler=-fPIC"]
    module = cached([nvcc, *flags, "-c", source.name], "module.o", reads=[source], folder=scratch)
    # All its symbols are local or weak, so one object can stand for any number of files.
    return cached(["g++", "-shared", *[module] * modules], f"lib{modules}x{kernels}.so")


def scaling(options, scratch):
    sizes = [(1, 1), (100, 50), (1000, 50), (100, 500)]
    commands = {
        f"{modules} x {kernels}": [*INSPECT, "--jobs=1", generated(modules, kernels, scratch)]
        for modules, kernels in sizes
    }
    start_up, base, *larger = measure("Modules x kernels", commands, options.runs, scratch)
    for what, cost in zip(("modules", "kernels"), larger, strict=True):
        growth = (cost.cpu - start_up.cpu) / (base.cpu - start_up.cpu)
        print(f"Ten times the {what}: {growth:.1f} times the CPU time beyond start-up.")


def main():
    parts = {part.__name__: part for part in (large, environment, cliffs, archive, small, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--library", type=Path)
    parser.add_argument("--environment", type=Path)
    parser.add_argument("--cublas", type=Path)
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts or parts:
            parts[name](options, Path(scratch))


if __name__ == "__main__":
    main()
