"""Judging what a GPU recorded, with no GPU."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from linkcheck import LinkcheckError
from linkcheck.cli.reporting import Format
from linkcheck.reports import json as json_report
from linkcheck.watch import recording_file
from linkcheck.watch.recording import Event, Kind, Loaded, Process, Recording
from tests.scenarios import builder
from tests.watch.recordings import GENERATED, HAPPENED, NOTHING_HAPPENED, restored

FOUNDING = "merged-stub-private-table"


@pytest.fixture
def judge(run_linkcheck):
    def run(saved, *options):
        file = saved.with_name("report.json")
        file.unlink(missing_ok=True)
        done = run_linkcheck(
            "run", "--from", saved, "--report", f"json={file}", *options, cwd=saved.parent
        )
        assert done.stdout == ""
        return done, json.loads(file.read_text()) if file.exists() else None

    return run


@pytest.fixture
def founding(nvcc, tmp_path):
    return restored(FOUNDING, nvcc, tmp_path)


@pytest.mark.parametrize("name", HAPPENED)
def test_what_happened_is_an_error(name, judge, nvcc, tmp_path):
    rule, words = HAPPENED[name]

    done, report = judge(restored(name, nvcc, tmp_path))

    happened = [f for f in report["findings"] if f["observed"] == "happened"]
    assert (done.returncode, [(f["rule"], f["severity"]) for f in happened]) == (
        1,
        [(rule, "error")],
    )
    assert words in happened[0]["message"]
    assert "first from" in done.stderr


@pytest.mark.parametrize("name", NOTHING_HAPPENED)
def test_what_was_not_seen_is_a_note(name, judge, nvcc, tmp_path):
    done, report = judge(restored(name, nvcc, tmp_path), "--fail-on", "warning")

    assert done.returncode == 0
    not_seen = [f["rule"] for f in report["findings"] if f["observed"] == "not seen"]
    assert not_seen == ["merged-launcher"] * (builder.load(name)["expect"] == "fragile")


@pytest.mark.parametrize("seed", GENERATED)
def test_a_wrong_program_is_never_cleared(seed, judge, nvcc, tmp_path):
    _, report = judge(restored(seed, nvcc, tmp_path))

    first = report["findings"][0]
    assert (first["severity"], first["observed"]) == GENERATED[seed]


@pytest.mark.parametrize("name", ["merged-reader-managed", "rdc-constants-truncated"])
def test_no_run_clears_wrong_values_that_make_no_event(name, judge, nvcc, tmp_path):
    (path,) = map(str, builder.build(name, nvcc))
    without_events = Process("demo", 13000, (path,), ())
    recording = Recording(("demo",), 0, (Loaded(path),), (without_events,))
    recording_file.save(recording, tmp_path / "run.json")

    done, report = judge(tmp_path / "run.json")

    assert (done.returncode, report["findings"][0]["observed"]) == (1, None)


@pytest.mark.parametrize(("launches", "exit_code"), [(2, 1), (1, 0)])
def test_no_run_clears_a_kernel_that_updated_another_copy_than_was_seeded(
    launches, exit_code, judge, nvcc, tmp_path
):
    (path,) = map(str, builder.build("state-seeded-in-other-file", nvcc))
    seed = Event(Kind.LAUNCH, path, 2, "_Z5storej", 90, 1, (1,), 1, ())
    draw = Event(Kind.LAUNCH, path, 3, "_Z4drawPi", 90, 1, (2,), 2, ())
    process = Process("demo", 13000, (path,), (seed, draw)[:launches])
    recording_file.save(Recording(("demo",), 0, (Loaded(path),), (process,)), tmp_path / "run.json")

    done, _ = judge(tmp_path / "run.json", "--fail-on=warning")

    assert done.returncode == exit_code, done.stderr


def test_the_report_has_the_line_and_the_counts(founding, judge):
    done, report = judge(founding, "--source", builder.HERE / FOUNDING)

    schema = json.loads(Path(json_report.__file__).with_name("report.schema.json").read_text())
    jsonschema.validate(report, schema)
    assert report["findings"][0]["locations"][0]["file"].endswith("table.cuh")
    assert report["findings"][0]["patch"]["edits"]
    assert "watched: 4 launches of 3 kernels, in 1 process on sm_90" in done.stderr
    assert "run_multiply" in done.stderr


@pytest.mark.parametrize("form", Format)
def test_every_format_says_what_happened(form, founding, judge):
    judge(founding, "--report", f"{form}=out")

    assert "happened" in founding.with_name("out").read_text()


def test_what_a_baseline_or_an_ignore_accepts_leaves_the_command_s_failure(
    founding, judge, run_linkcheck, nvcc
):
    baseline = founding.with_name("baseline.json")
    run_linkcheck("inspect", *builder.build(FOUNDING, nvcc), "--write-baseline", baseline)

    for options in (("--baseline", baseline), ("--ignore", "merged-launcher")):
        done, _ = judge(founding, *options)
        assert done.returncode == 2
        assert "the command exited with status 1" in done.stderr


def test_a_binary_is_found_beside_the_recording_unless_it_has_changed(founding, judge, tmp_path):
    recording = recording_file.read(founding)
    (loaded,) = recording.binaries
    first = Path(shutil.copy(loaded.path, tmp_path.parent))
    recording_file.save(recording_file.moved(recording, {loaded.path: str(first)}), founding)
    beside = first.rename(tmp_path / first.name)
    assert judge(founding)[0].returncode == 1

    beside.write_bytes(beside.read_bytes() + b"\0")
    assert "has changed since it was recorded" in judge(founding)[0].stderr
    beside.unlink()
    done, report = judge(founding)
    assert (done.returncode, report) == (2, None)
    assert "was recorded and is gone" in done.stderr


def test_only_the_modules_that_were_loaded_are_read_of_a_large_binary(founding, judge):
    recording = recording_file.read(founding)
    (process,), (loaded,) = recording.processes, recording.binaries
    first = tuple(event for event in process.events if event.module == process.events[0].module)
    changed = {
        "binaries": (replace(loaded, is_large=True),),
        "processes": (replace(process, events=first),),
    }
    recording_file.save(replace(recording, status=0, **changed), founding)

    done, report = judge(founding)

    assert (done.returncode, report["binaries"][0]["modules"]) == (0, 1)


DAMAGE = {
    "is damaged, or is no recording": lambda text: text[: len(text) // 2],
    "do not match its checksum": lambda text: text.replace('"count": 2', '"count": 3'),
    "has format 2": lambda text: text.replace(
        '"linkcheck-recording": 1', '"linkcheck-recording": 2'
    ),
    "is no recording;": lambda text: "[]",
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_recording_is_refused(words, founding, judge):
    founding.write_text(DAMAGE[words](founding.read_text()))

    done, report = judge(founding)

    assert (done.returncode, report) == (2, None)
    assert words in done.stderr and "Traceback" not in done.stderr


def test_a_recording_may_be_saved_again_by_an_editor(founding, judge):
    text = json.dumps(json.loads(founding.read_text()), indent=2, sort_keys=True)
    founding.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))

    assert judge(founding)[0].returncode == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"status": 1', '"status": -99'),
        ('"count": 2', '"count": null'),
        ('"count": 2', '"count": 1e999'),
        ('"times": [', '"times": [], "unknown": ['),
        ('"stack"', '"frames"'),
        ('"binaries": ["', '"binaries": ["/", "'),
    ],
)
def test_a_right_checksum_does_not_excuse_wrong_contents(old, new, founding):
    document = json.loads(founding.read_text().replace(old, new))
    document["checksum"] = recording_file.checksum(document["recording"])
    founding.write_text(json.dumps(document))

    with pytest.raises(LinkcheckError, match="does not follow format 1"):
        recording_file.load(founding)
