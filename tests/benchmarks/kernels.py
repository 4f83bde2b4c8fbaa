"""Measures the MXFP8 kernels beside the copy rate and their peers, in one run.

Needs a GPU, PyTorch with Triton, and torchao; the chart needs Matplotlib.
"""

import argparse
import json
import os
import re
from pathlib import Path

import torch
from mxfp8_speed import report
from mxfp8_speed.host_cost import host_microseconds
from mxfp8_speed.measure import measure
from mxfp8_speed.rows import all_rows
from mxfp8_speed.timing import copy_rates
from torch._inductor import config as inductor_config

from linkcheck.mxfp8.binding import Library
from linkcheck.toolchain import architectures_for, build_library, find_nvcc


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="write every figure here")
    parser.add_argument("--chart", type=Path, help="draw the main rows here")
    parser.add_argument("--library", type=Path, help="a built kernel library (default: build one)")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the rows that match")
    parser.add_argument(
        "--tune-peers",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="let torch.compile search for its best settings, which takes minutes",
    )
    arguments = parser.parse_args()
    inductor_config.max_autotune = inductor_config.coordinate_descent_tuning = arguments.tune_peers

    architectures = architectures_for(torch.cuda.get_device_capability())
    path = arguments.library or build_library(find_nvcc(), architectures)
    library = Library(path)
    os.environ["LINKCHECK_MXFP8_LIBRARY"] = str(path)
    copies = copy_rates()
    ceiling = round(max(copies.values()), 1)
    results = {
        "device": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "copies": copies,
        "tuned_peers": arguments.tune_peers,
        "host_microseconds": host_microseconds(path),
        "rows": [],
    }
    print(f"{results['device']}: ceiling {ceiling:,.0f} GB/s")
    for caller, microseconds in results["host_microseconds"].items():
        print(f"host time of one call, {caller}: {microseconds} µs")
    print(f"\n{report.HEADING}")
    for row in all_rows():
        if re.search(arguments.k, row.name):
            results["rows"].append(measure(row, library, ceiling))
            print(report.table_line(results["rows"][-1]), flush=True)
            if arguments.json:  # After each row, so that an interrupted run keeps its figures.
                arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    if arguments.chart:
        report.draw(results, arguments.chart)


if __name__ == "__main__":
    main()
