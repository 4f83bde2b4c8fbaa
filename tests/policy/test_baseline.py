import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import linkcheck
from linkcheck.model.file_names import stable_file_name
from linkcheck.policy import baseline_file
from tests.projects import BROKEN, FIXED
from tests.scenarios import builder

WRITE = "--write-baseline", "known.json"


@pytest.fixture
def accepted(project):
    """The path of a baseline of the broken libtable.so."""
    assert project.run("inspect", project.build(), *WRITE)[0] == 0
    return project.root / "known.json"


def rules(findings):
    return [finding.rule for finding in findings if finding.severity != "note"]


def check(*paths, **options):
    return linkcheck.inspect(paths or "libtable.so", baseline="known.json", **options)


def test_another_folder_link_order_architecture_and_version(project, accepted, nvcc):
    sources = shutil.copytree(builder.HERE / BROKEN, project.root / "elsewhere" / "src")
    shutil.copy(builder.HERE / "harness.h", sources.parent)
    flags = [*builder.load(BROKEN)["flags"], *builder.gencode(["sm_80", "sm_90"])]
    command = [nvcc, *flags, "-shared", "-Xcompiler=-fPIC", "multiply.cu", "add.cu"]
    reads = [sources.parent / "harness.h", *sorted(sources.iterdir())]
    rebuilt = builder.cached(command, "libtable.so.2.1", reads=reads, folder=sources)

    for library in rebuilt, builder.stripped(rebuilt):
        report = check(library)
        assert (report.exit_code, rules(report.findings)) == (0, [])
        assert (rules(report.baseline.known), report.baseline.fixed) == (["merged-launcher"], ())


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("out/libfoo.so.1.2.3", "libfoo.so"),
        ("libfoo-2.1.so", "libfoo.so"),
        ("foo-1.0-py3-none-any.whl!foo.libs/libfoo-6b43fd57.so.3", "libfoo.so"),
        ("foo-1.0-py3-none-any.whl!_C.cpython-313t-x86_64-linux-gnu.so", "_C.so"),
        ("_C.abi3.so", "_C.so"),
        ("_C.pypy311-pp73-x86_64-linux-gnu.so", "_C.so"),
        ("dist/foo_cu12-2.0rc1+g12-cp311-cp311-linux_x86_64.whl", "foo_cu12.whl"),
        ("libfoo_cuda128.so", "libfoo_cuda128.so"),
    ],
)
def test_a_file_keeps_its_name_across_releases(path, name):
    assert stable_file_name(path) == stable_file_name(name) == name


def test_only_a_new_hazard_fails(project, accepted):
    assert check().exit_code == 0
    assert check(project.build(path="libsecond.so")).exit_code == 1

    report = check(project.build("merged-reader"))
    assert (report.exit_code, rules(report.findings)) == (1, ["merged-launcher"])


def test_a_finding_that_grew_more_severe_is_new(project, accepted):
    accepted.write_text(accepted.read_text().replace('"error"', '"warning"'))

    code, out, _ = project.run("inspect", "libtable.so", "--baseline", accepted)

    assert code == 1
    assert "worse than in the baseline" in out


def test_raising_a_rule_keeps_its_known_findings_known(project, accepted):
    project.write("linkcheck.toml", 'severity = { duplicated-device-table = "error" }')

    assert check(config="linkcheck.toml").exit_code == 0


def test_fixed_findings_are_listed_and_then_dropped(project, accepted):
    code, out, _ = project.run("inspect", project.build(FIXED), "--baseline", accepted)
    assert code == 0
    assert "fixed: merged-launcher in libtable.so" in out

    project.run("inspect", "libtable.so", *WRITE)
    assert check(project.build()).exit_code == 1


@pytest.mark.parametrize("why", ["other file", "unreadable", "no CUDA", "damaged", "no target"])
def test_what_was_not_checked_is_not_fixed(project, why):
    project.run("inspect", project.build(), "--target", "sm_90", *WRITE)
    library = project.build(FIXED, "libother.so" if why == "other file" else "libtable.so")
    if why == "damaged":
        project.damage()
    elif why in ("unreadable", "no CUDA"):
        library.write_bytes(b"text" if why == "unreadable" else Path(sys.executable).read_bytes())

    baseline = check(library, targets=[] if why == "no target" else 90).baseline

    assert (baseline.fixed, rules(baseline.unchecked)) == ((), ["merged-launcher"])


def test_a_rule_from_another_release_is_kept_and_not_fixed(project, accepted):
    accepted.write_text(accepted.read_text().replace("merged-launcher", "later-rule"))

    assert rules(check().baseline.unchecked) == ["later-rule"]
    project.run("inspect", "libtable.so", *WRITE)
    assert "later-rule" in accepted.read_text()


def test_libraries_can_share_a_file_and_their_order_does_not_show(project, accepted):
    project.run("inspect", project.build("merged-reader", "liba.so"), *WRITE)
    project.run("inspect", "liba.so", "libtable.so", "--write-baseline", "both.json")

    assert accepted.read_text() == Path("both.json").read_text()
    files = [entry["file"] for entry in json.loads(accepted.read_text())["findings"]]
    assert files == sorted(files) and set(files) == {"liba.so", "libtable.so"}
    assert str(project.root) not in accepted.read_text()


def test_a_failed_run_or_write_loses_nothing(project, accepted, monkeypatch):
    before = accepted.read_bytes()
    project.build(FIXED)
    assert project.run("inspect", "libtable.so", "missing.so", *WRITE)[0] == 2
    assert project.run("inspect", "libtable.so", "--write-baseline", "libtable.so")[0] == 2

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    code, _, err = project.run("inspect", "libtable.so", *WRITE)

    assert (code, accepted.read_bytes()) == (2, before)
    assert "No space left" in err
    assert {path.name for path in project.root.iterdir()} == {".git", "known.json", "libtable.so"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_as_windows_saves_it(accepted, encoding):
    accepted.write_text(accepted.read_text(), encoding=encoding, newline="\r\n")

    assert check().exit_code == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "--write-baseline makes one"),
        ("", "the file is empty"),
        ("{", "not JSON"),
        ('{"schema_version": 1, "findings": []}', "is not a baseline"),
        ('{"linkcheck_baseline": 2}', "upgrade linkcheck"),
        ('{"linkcheck_baseline": 1, "findings": [{"rule": "x"}]}', "finding 1 has no valid"),
    ],
)
def test_a_bad_file_names_the_cause(project, content, cause):
    if content is not None:
        project.write("known.json", content)

    code, out, err = project.run("inspect", project.build(), "--baseline", "known.json")

    assert (code, out) == (2, "")
    assert cause in err


@pytest.mark.parametrize("option", ["--baseline", "--write-baseline"])
def test_a_merge_conflict_is_named_and_left_alone(project, accepted, option):
    first, rest = accepted.read_text().split("\n", 1)
    conflicted = f"{first}\n<<<<<<< HEAD\n=======\n>>>>>>> topic\n{rest}"
    accepted.write_text(conflicted)

    code, _, err = project.run("inspect", "libtable.so", option, "known.json")

    assert (code, accepted.read_text()) == (2, conflicted)
    assert "has a merge conflict" in err and "--write-baseline known.json" in err


def test_runs_that_write_at_once_lose_nothing(project):
    names = [f"lib{letter}.so" for letter in "abcd"]
    command = [sys.executable, "-m", "linkcheck", "inspect", "-q", *WRITE]

    runs = [subprocess.Popen([*command, project.build(path=name)]) for name in names]

    assert [run.wait() for run in runs] == [0] * len(names)
    assert {entry.file for entry in baseline_file.read(Path("known.json"))} == set(names)
    assert sorted(path.name for path in project.root.iterdir()) == [".git", "known.json", *names]


def test_a_writer_waits_for_the_one_before_it(accepted):
    entries = baseline_file.read(accepted)
    second = threading.Thread(target=baseline_file.update, args=(accepted, lambda seen: seen * 2))

    def overtaken(_):
        second.start()
        second.join(0.2)  # Without a lock it would be done by now.
        return entries[:1]

    baseline_file.update(accepted, overtaken)
    second.join()

    assert baseline_file.read(accepted) == entries[:1] * 2


def test_a_rule_that_one_run_ignores_keeps_its_entries(project, accepted):
    before = accepted.read_text()

    assert project.run("inspect", "libtable.so", "--ignore=merged-launcher", *WRITE)[0] == 0

    assert accepted.read_text() == before


def test_a_clash_is_not_fixed_by_leaving_one_library_out(project, nvcc):
    libraries = builder.build("exported-kernel-two-runtimes", nvcc)
    project.run("inspect", *libraries, *WRITE)

    for library in libraries:
        baseline = check(library).baseline
        assert (baseline.fixed, rules(baseline.unchecked)) == ((), ["interposed-launcher"])


def test_a_write_names_the_entries_that_it_drops(project, accepted):
    assert "dropped" not in project.run("inspect", "libtable.so", *WRITE)[2]

    _, _, err = project.run("inspect", project.build(FIXED, "other/libtable.so"), *WRITE)

    assert "dropped from it: [merged-launcher] in libtable.so" in err
