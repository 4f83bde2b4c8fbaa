"""Reading files in workers changes how long a run takes, and nothing else."""

import os
from types import SimpleNamespace

import pytest

from linkcheck import ExitCode, checks, pipeline
from linkcheck.inputs import parallel, reader, sources
from linkcheck.inputs.linker import link, unit
from linkcheck.inputs.unpack import zip
from linkcheck.policy.settings import Settings
from tests.host.hosts import Host
from tests.inputs import samples
from tests.inputs.samples import tree, wheel
from tests.scenarios import builder

SCENARIOS = ["shared-memory-over-limit", "exported-kernel-two-runtimes", "inline-uploader-merged"]


@pytest.fixture
def files(nvcc, broken):
    built = {f"{name}/{p.name}": p for name in SCENARIOS for p in builder.build(name, nvcc)}
    return built | {"l.so": broken, "cut.so": broken.read_bytes()[:-9], "h.so": samples.host_only()}


@pytest.fixture
def unpickled(monkeypatch):
    """Makes any input worth workers, and lists the binaries that they sent."""
    monkeypatch.setattr(zip, "_WORTH_THREADS_BYTES", 0)
    monkeypatch.setattr(parallel, "_WORTH_WORKERS", 0)
    monkeypatch.setattr(sources, "_FILES_PER_TASK", 1)
    monkeypatch.setattr(parallel, "_SURVEYS_PER_TASK", 1)
    monkeypatch.setattr(checks, "_KERNELS_WORTH_A_TASK_FOR_EACH_RULE", 0)
    monkeypatch.setattr(parallel, "_CANNOT_PICKLE", ())
    # The main process takes tasks too. This has it pickle its results as a worker does.
    monkeypatch.setattr(parallel, "os", SimpleNamespace(getpid=object))
    sent, load = [], parallel._Unpickler.load
    monkeypatch.setattr(parallel._Unpickler, "load", lambda self: sent.append(1) or load(self))
    return sent


@pytest.mark.parametrize("pack", [tree, wheel])
def test_jobs_change_nothing(pack, files, unpickled, tmp_path):
    paths = [str(pack(tmp_path / "p", files))]

    several, one = (pipeline.run(paths, Settings(), jobs=jobs, symbol="*") for jobs in (4, 1))

    assert several == one and len(one.findings) > len(SCENARIOS) and one.unreadable
    assert len(unpickled) == len(files) - 2


def test_objects_link_alike_in_workers_and_without_copying(objects, monkeypatch):
    paths = list(map(str, objects))
    one = pipeline.run(paths, Settings(), symbol="*")
    monkeypatch.setattr(link, "_BATCH_BYTES", 1)
    monkeypatch.setattr(unit, "_WORTH_BORROWING", 0)

    assert pipeline.run(paths, Settings(), jobs=3, symbol="*") == one
    assert one.findings


def test_functions_that_a_worker_found_by_decoding_are_kept(nvcc, unpickled, tmp_path):
    files = sorted((builder.HERE / "inline-launcher-static-kernel").glob("*.cu"))
    library = Host("x86-64", "-O0").library(nvcc, files, link_flags=["-Wl,--no-eh-frame-hdr"])
    paths = [str(tree(tmp_path / "p", {"a.so": library, "b.so": library.read_bytes() + bytes(1)}))]

    several, one = (pipeline.run(paths, Settings(), jobs=jobs) for jobs in (2, 1))

    assert several == one and unpickled
    assert "merged-helper" in {finding.rule for finding in several.findings}


@pytest.mark.parametrize("change", ["overwritten", "truncated", "replaced", "removed"])
@pytest.mark.parametrize("name", ["l.so", "p.whl"])
def test_a_file_that_changes_while_it_is_read(change, name, fixed, tmp_path, monkeypatch):
    path, read = tree(tmp_path, {"l.so": fixed}) / name, reader.read_linked
    wheel(tmp_path / "p.whl", {"l.so": fixed})
    os.utime(path, (0, 0))

    def change_and_read(*arguments, **options):
        data = path.read_bytes()
        if change in ("replaced", "removed"):
            path.unlink()
        if change != "removed":
            path.write_bytes(data[:5000] if change == "truncated" else data)
        return read(*arguments, **options)

    monkeypatch.setattr(reader, "read_linked", change_and_read)
    report = pipeline.run([str(path)], Settings())

    assert report.exit_code is ExitCode.COULD_NOT_RUN
    assert [(item.path, item.reason) for item in report.unreadable] == [
        (str(path), "the file changed while it was being read")
    ]


def test_a_thin_archive_whose_member_changes_while_it_is_read(objects, tmp_path, monkeypatch):
    member, read = tree(tmp_path, {"a.o": objects[0]}) / "a.o", reader.read_objects
    path = samples.archive(tmp_path / "l.a", "a.o", thin=True)
    os.utime(member, (0, 0))

    def change_and_read(*arguments):
        member.write_bytes(member.read_bytes())
        return read(*arguments)

    monkeypatch.setattr(reader, "read_objects", change_and_read)
    (failure,) = pipeline.run([str(path)], Settings()).unreadable

    assert failure.reason == "the file changed while it was being read"
