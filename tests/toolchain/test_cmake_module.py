"""build/CudaLinkage.cmake, judged by the launchers in the libraries that it helps to build."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from linkcheck.toolchain import find_nvcc
from linkcheck.toolchain.cmake import build_project
from linkcheck.toolchain.programs import find_program
from tests.needs import tool

ROOT = Path(__file__).parents[2]
FLAG = "-static-global-template-stub"


@pytest.fixture
def build(kernels, tmp_path):
    """Builds the demo's two files, and a C++ one, with `calls` at the end of the project."""

    def run(nvcc, calls):
        shutil.copytree(ROOT / "linkcheck" / "demo", kernels, dirs_exist_ok=True)
        (kernels / "host.cpp").write_text("int host_code;")
        (kernels / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.25)\n"
            "project(sample CUDA CXX)\n"
            "include(../build/CudaLinkage.cmake)\n"
            + "".join(
                f"add_library({name} SHARED scale.cu shift.cu host.cpp)\n"
                f"linkcheck_private_template_stubs({name} {arguments})\n"
                for name, arguments in calls.items()
            )
        )
        log, options = tmp_path / "log", {"CMAKE_CUDA_ARCHITECTURES": "80-real"}
        build_project(find_nvcc(nvcc), kernels, tmp_path, options, log=log, on_progress=None)
        return log.read_text()

    return run


def launchers(library):
    with library.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".symtab").iter_symbols()
        return sum(symbol.name.startswith("_Z14store_settings") for symbol in symbols)


def test_the_flag_is_set_both_ways_and_announced(each_nvcc, build, tmp_path):
    if not find_nvcc(each_nvcc).has_stub_flag:
        pytest.skip("this nvcc lacks the flag")
    log = build(each_nvcc, {"private": "", "merged": "ENABLED OFF"})
    assert f"-- private: {FLAG}=true, so template launchers are private" in log
    assert f"-- merged: {FLAG}=false, so template launchers are merged" in log
    assert launchers(tmp_path / "libprivate.so") == 2
    assert launchers(tmp_path / "libmerged.so") == 1


def test_a_compiler_without_the_flag_is_announced_and_still_builds(flagless_nvcc, build, tmp_path):
    assert "-- old: this nvcc lacks the flag" in build(flagless_nvcc, {"old": "ENABLED ON"})
    assert launchers(tmp_path / "libold.so") == 1


def cmake(*arguments, cwd):
    return subprocess.run(
        [find_program("cmake"), *arguments], cwd=cwd, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [("x OFF", "usage:"), ("x ENABLED", "usage:"), ("x", "enable the CUDA language first")],
)
def test_misuse_is_refused(tmp_path, arguments, complaint):
    (tmp_path / "misuse.cmake").write_text(
        f'include("{ROOT}/build/CudaLinkage.cmake")\nlinkcheck_private_template_stubs({arguments})'
    )
    result = cmake("-P", "misuse.cmake", cwd=tmp_path)
    assert result.returncode == 1
    assert complaint in result.stderr


def test_configuring_the_repository_root_fails_with_a_hint(tmp_path):
    shutil.copy(ROOT / "CMakeLists.txt", tmp_path)
    result = cmake("-B", "build", cwd=tmp_path)
    assert result.returncode == 1
    assert "cmake -S kernels -B out/kernels" in result.stderr


@pytest.mark.parametrize("option", [["-DCMAKE_CUDA_ARCHITECTURES=100f-real"], []])
def test_a_family_target_with_the_systems_older_cmake(option, nvcc, tmp_path):
    if not find_nvcc(nvcc).accepts("-arch=sm_100f"):
        pytest.skip("this nvcc has no family targets")
    done = subprocess.run(
        [
            shutil.which("cmake", path=os.defpath) or tool("cmake"),
            *("-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}"),
            *("-S", ROOT / "kernels", "-B", tmp_path, f"-DCMAKE_CUDA_COMPILER={nvcc}"),
            *option,
        ],
        env={**os.environ, "CUDAARCHS": "80" if option else "100f-real"},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert "use TMA on 100f-real" in done.stdout
    flags = set(re.findall(r"arch=\w+,code=\[\w+\]", (tmp_path / "build.ninja").read_text()))
    assert flags == {"arch=compute_100f,code=[sm_100f]"}
