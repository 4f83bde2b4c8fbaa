"""The GitHub action and the recipes of docs/ci.md, run as their services would run them."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.needs import tool

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
_, INSTALL, INSPECT = ACTION["runs"]["steps"]


def bash(script, folder, **env):
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    env = {**os.environ, **{name: str(value) for name, value in env.items()}}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def recipe(heading):
    section = (ROOT / "docs/ci.md").read_text().partition(f"## {heading}\n")[2]
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]


@pytest.fixture(scope="module")
def runner_temp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runner")
    done = bash(
        INSTALL["run"], folder, PYTHON=sys.executable, RUNNER_TEMP=folder, GITHUB_ACTION_PATH=ROOT
    )
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def run_action(runner_temp, tmp_path):
    def run(inputs):
        inputs = {name: spec["default"] for name, spec in ACTION["inputs"].items()} | inputs
        env = {
            name: inputs[re.fullmatch(r"\$\{\{ inputs\.(\S+) \}\}", value)[1]]
            for name, value in INSPECT["env"].items()
        }
        summary = tmp_path / "summary.md"
        summary.touch()
        return bash(
            INSPECT["run"], tmp_path, RUNNER_TEMP=runner_temp, GITHUB_STEP_SUMMARY=summary, **env
        )

    return run


@pytest.fixture
def place(demo_libraries, tmp_path):
    def place(build, folder="out"):
        (tmp_path / folder).mkdir(parents=True)
        return Path(shutil.copy(demo_libraries / f"lib{build}.so", tmp_path / folder))

    return place


def test_the_action_annotates_and_summarizes(run_action, place, tmp_path):
    place("broken", "out/sub folder")
    done = run_action(yaml.safe_load(recipe("GitHub Actions"))[0]["with"])
    assert done.returncode == 1, done.stderr
    assert re.search(r"^::error .*g_settings", done.stdout, re.MULTILINE)
    assert "merged-launcher" in (tmp_path / "summary.md").read_text().replace("\\", "")
    sarif = json.loads((tmp_path / "linkcheck.sarif").read_text())
    assert "merged-launcher" in [result["ruleId"] for result in sarif["runs"][0]["results"]]


@pytest.mark.parametrize(("targets", "status"), [("9.0+PTX;H100\n", 0), ("90, RTX 4090", 1)])
def test_the_action_takes_any_list_of_targets(run_action, place, targets, status):
    place("fixed")
    done = run_action({"paths": "out", "targets": targets})
    assert done.returncode == status, done.stdout + done.stderr


def test_the_action_passes_a_fixed_library_named_by_the_configuration(run_action, place, tmp_path):
    place("fixed")
    (tmp_path / "linkcheck.toml").write_text('paths = ["out"]\n')
    assert run_action({}).returncode == 0
    assert run_action({"args": "--fail-on\n  note"}).returncode == 1


@pytest.mark.parametrize("paths", ["out/*.so", "$(touch ran)"])
def test_the_action_fails_when_there_is_no_such_file(run_action, tmp_path, paths):
    done = run_action({"paths": paths})
    assert (done.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert paths in done.stderr


@pytest.mark.parametrize(("build", "status"), [("broken", 1), ("fixed", 0)])
def test_the_gitlab_recipe(runner_temp, wheel, place, tmp_path, build, status):
    place(build)
    job = yaml.safe_load(recipe("GitLab CI"))["linkcheck"]
    path = f"{runner_temp}/linkcheck/bin:{os.environ['PATH']}"
    done = bash("\n".join(job["script"]), tmp_path, PATH=path, LINKCHECK=wheel)
    assert done.returncode == status, done.stdout + done.stderr
    report = ElementTree.parse(tmp_path / job["artifacts"]["reports"]["junit"])
    assert len(report.findall(".//failure")) == status
    quality = (tmp_path / job["artifacts"]["reports"]["codequality"]).read_text()
    assert quality.count('"critical"') == status


@pytest.mark.parametrize(("build", "status"), [("broken", 1), ("fixed", 0), (None, 1)])
def test_the_wheel_recipes(from_wheel, demo_libraries, tmp_path, build, status):
    (tmp_path / "dist").mkdir()
    with zipfile.ZipFile(tmp_path / "dist/mine-1.0-py3-none-linux_x86_64.whl", "w") as wheel:
        wheel.writestr("mine/__init__.py", "")
        if build:
            wheel.write(demo_libraries / f"lib{build}.so", "mine/libmine.so")
    audit = tomllib.loads(recipe("cibuildwheel"))["tool"]["cibuildwheel"]["linux"]["audit-command"]
    for script in recipe("A wheel, after it is built"), audit.format(wheel=wheel.filename):
        done = bash(script, tmp_path, PATH=f"{from_wheel.bin}:{os.environ['PATH']}")
        assert done.returncode == status, done.stdout + done.stderr


def test_the_make_recipe(from_wheel, demo_libraries, tmp_path):
    (tmp_path / "Makefile").write_text(recipe("Make"))

    def make():
        return bash(tool("make"), tmp_path, PATH=f"{from_wheel.bin}:{os.environ['PATH']}")

    shutil.copy(demo_libraries / "libbroken.so", tmp_path / "libmine.so")
    for done in make(), make():
        assert done.returncode and "error[merged-launcher]" in done.stdout
    shutil.copy(demo_libraries / "libfixed.so", tmp_path / "libmine.so")
    assert "passed" in make().stdout
    assert "Nothing to be done" in make().stdout


SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import CppExtension, CUDAExtension

flags = {"nvcc": ["-static-global-template-stub=false"]}  # As in CUDA 12.
extension = CUDAExtension("mine", ["scale.cu", "shift.cu"], extra_compile_args=flags)
host_only = CppExtension("plain", ["plain.cpp"])
setup(name="mine", ext_modules=[extension, host_only], cmdclass={"build_ext": BuildAndInspect})
"""


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch and a CUDA toolkit to match")
def test_the_pytorch_recipe(tmp_path):
    project = shutil.copytree(ROOT / "linkcheck/demo", tmp_path / "mine")
    (project / "setup.py").write_text(recipe("A PyTorch extension") + SETUP)
    (project / "plain.cpp").write_text("int one() { return 1; }")
    build = f"{sys.executable} setup.py build_ext --inplace"

    broken = bash(build, project, TORCH_CUDA_ARCH_LIST="8.0+PTX;9.0")
    header = project / "table.cuh"
    header.write_text(header.read_text().replace("__global__", "static __global__"))
    fixed = bash(f"{build} --force", project, TORCH_CUDA_ARCH_LIST="8.0+PTX;9.0")

    assert broken.returncode and "error[merged-launcher]" in broken.stdout, broken.stderr
    assert fixed.returncode == 0 and "passed" in fixed.stdout, fixed.stdout + fixed.stderr


def test_actionlint_accepts_the_workflow_and_the_action():
    # It reads action.yml because the workflow uses it.
    done = subprocess.run([tool("actionlint")], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("step", [INSTALL, INSPECT], ids=lambda step: step["name"])
def test_shellcheck_accepts_the_actions_steps(step):
    command = [tool("shellcheck"), "--shell=bash", "--severity=warning", "-"]
    done = subprocess.run(command, input=step["run"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
