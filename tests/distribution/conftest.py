"""linkcheck as users get it: installed outside the checkout, on a machine without CUDA."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.needs import missing

ROOT = Path(__file__).parents[2]


def run(*command, expect=0, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == expect, result.stdout + result.stderr
    return result.stdout


class Installation:
    """A virtual environment that is never activated."""

    def __init__(self, folder, requirement, path):
        self.folder = folder
        self.bin = folder / "venv" / "bin"
        self.env = {"PATH": str(path), "LINKCHECK_CACHE": os.environ["LINKCHECK_CACHE"]}
        run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
        pip = (sys.executable, "-m", "pip", "--python", self.bin / "python")
        run(*pip, "install", "--no-compile", requirement, cwd=folder)

    def __call__(self, program, *arguments, expect=0):
        return run(self.bin / program, *arguments, expect=expect, cwd=self.folder, env=self.env)


@pytest.fixture(scope="session")
def path_without_cuda(tmp_path_factory):
    """A folder for PATH: g++ and its neighbours, less all that the toolchain extra must bring."""
    folder = tmp_path_factory.mktemp("path")
    for program in Path(shutil.which("g++")).parent.iterdir():
        if not program.name.startswith(("nvcc", "cmake", "ninja", "make", "gmake", "cuobjdump")):
            (folder / program.name).symlink_to(program)
    return folder


@pytest.fixture(scope="session")
def repository_files():
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        missing("needs git and a clone")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return [name for name in names.split("\0") if (ROOT / name).is_file()]


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("cuda_linkcheck-*-py3-none-any.whl"))


@pytest.fixture(scope="session")
def from_wheel(wheel, path_without_cuda, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("wheel"), f"{wheel}[toolchain]", path_without_cuda)


def commit_working_tree(files, folder):
    """A repository of the working tree, so that edits are tested before they are committed."""
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    env = {"PATH": os.environ["PATH"]}  # Without the user's git settings.
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--message=Snapshot"]):
        run("git", *identity, *step, cwd=folder, env=env)
    return folder


@pytest.fixture
def clone(repository_files, tmp_path_factory):
    return commit_working_tree(repository_files, tmp_path_factory.mktemp("clone"))


@pytest.fixture(scope="session")
def from_git(repository_files, path_without_cuda, nvcc, tmp_path_factory):
    """Without the toolchain extra, as for someone who has a toolkit."""
    origin = commit_working_tree(repository_files, tmp_path_factory.mktemp("origin"))
    url = f"git+{origin.as_uri()}"
    installation = Installation(tmp_path_factory.mktemp("git"), url, path_without_cuda)
    installation.env["CUDACXX"] = str(nvcc)
    shutil.rmtree(origin)
    return installation


@pytest.fixture(scope="session")
def demo_libraries(from_wheel):
    """A folder with libbroken.so and libfixed.so."""
    from_wheel("linkcheck", "demo", "--keep", "libraries")
    return from_wheel.folder / "libraries"
