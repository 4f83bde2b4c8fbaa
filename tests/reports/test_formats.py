import json
import os
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import linkcheck
from linkcheck.cli.inspect import Format
from linkcheck.model.places import Location
from linkcheck.reports import github, markdown, sarif
from tests.projects import BROKEN, FIXED
from tests.reports import schemas
from tests.scenarios import builder

EVERY_FORMAT = [word for form in Format for word in ("--report", f"{form}=reports/{form}")]


def reports(project, *arguments):
    code, _, _ = project.run("inspect", *arguments, *EVERY_FORMAT)
    return code, {form: (project.root / "reports" / form).read_text() for form in Format}


def places(report):
    result = schemas.sarif(sarif.render(report))["runs"][0]["results"][0]
    found = (each["physicalLocation"] for each in result["locations"] + result["relatedLocations"])
    return [(each["artifactLocation"]["uri"], each["region"]["startLine"]) for each in found]


@pytest.mark.parametrize(
    ("path", "code"), [("fixed.so", 0), ("libtable.so", 1), ("gone.so", 2), ("/bin/sh", 3)]
)
def test_every_format_is_valid_and_gives_the_same_verdict(project, path, code):
    project.build()
    project.build(FIXED, "fixed.so")

    _, written = reports(project, path)

    assert {project.run("inspect", path, "--format", form)[0] for form in Format} == {code}
    assert schemas.inspect_json(written["json"])["exit_code"] == code
    assert schemas.sarif(written["sarif"])["runs"][0]["invocations"][0]["exitCode"] == code
    junit = ElementTree.fromstring(written["junit"])
    assert (int(junit.get("failures")), int(junit.get("errors"))) == (code == 1, code > 1)
    assert int(junit.get("tests")) == len(junit.findall("*/testcase")) > 0
    assert bool(json.loads(written["gitlab"])[code == 0 :]) == bool(code)  # One note passes.
    assert ("::error " in written["github"]) == bool(code)
    assert written["markdown"].startswith("## linkcheck passed") != bool(code)


def test_every_format_accounts_for_what_was_accepted(project):
    project.run("inspect", project.build(), project.build(path="b.so"), "--write-baseline", "known")
    project.build(FIXED, "b.so")
    project.write(
        "linkcheck.toml",
        """baseline = "known"
        ignore = [
          { rule = "duplicated-device-table", symbol = "*", reason = "meant" },
          { rule = "merged-launcher", symbol = "g_gone", reason = "old" },
        ]""",
    )

    code, written = reports(project, "libtable.so", "b.so")

    assert code == 0
    document = schemas.inspect_json(written["json"])
    assert [item["reason"] for item in document["ignored"]] == ["meant", "meant"]
    assert [entry["symbol"] for entry in document["unused_ignores"]] == ["g_gone"]
    assert "merged-launcher" in [entry["rule"] for entry in document["baseline"]["fixed"]]
    run = schemas.sarif(written["sarif"])["runs"][0]
    assert (run["results"], run["properties"]["ignored"]) == ([], 2)
    assert int(ElementTree.fromstring(written["junit"]).get("skipped")) >= 3
    for form in "text", "github", "markdown":
        assert "; 2 ignored; " in written[form]
    for form in Format:
        assert "g_gone" in written[form]


@pytest.mark.parametrize(
    "name",
    [
        b"\x1b[2J\n\xff!",
        b"\n::a::\r",
        b"::a::%0",
        b"##[a]\x08 ",
        b"<b>&]]>",
        b"```\n# a",
        b"[a](1){",
    ],
)
def test_names_stay_text(project, name):
    path = os.fsdecode(name + b".so")
    project.write(path, project.build().read_bytes().replace(b"g_table\0", name + b"\0"))

    code, written = reports(project, path)

    assert code == 1
    schemas.inspect_json(written["json"])
    result = schemas.sarif(written["sarif"])["runs"][0]["results"][0]
    assert not re.search(r"(?<!\\)[][]", result["message"]["text"])
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert re.fullmatch(r"[\w.%]+", uri)
    assert ElementTree.fromstring(written["junit"]).find(".//b") is None
    html = MarkdownIt().render(written["markdown"])
    assert not re.search("<b>|<a |<h1>", html)
    assert html.count("<pre>") == written["markdown"].count("`text\n")
    for form, text in written.items():
        assert text.replace("\n", "").isprintable() and "##[" not in text
        commands = re.findall(r"^\s*::(\S*)", text, re.MULTILINE)
        assert set(commands) == ({"error", "notice"} if form == "github" else set())


def test_a_result_points_at_the_sources_that_the_repository_has(project, monkeypatch):
    report = linkcheck.inspect(project.build(path="out/lib table.so"))
    assert places(report) == [("out/lib%20table.so", 1)]

    for path in "src/add.cu", "a/multiply.cu", "b/multiply.cu", "out/add.cu", "out/CMakeCache.txt":
        project.write(path)
    monkeypatch.chdir("out")
    assert places(report) == [("src/add.cu", 1)]

    lines = Location("/usr/include/absent.h", 3), Location("/builder/b/multiply.cu", 7)
    report = replace(report, findings=(replace(report.findings[0], locations=lines),))
    assert places(report) == [("b/multiply.cu", 7), ("src/add.cu", 1)]
    assert github.render(report).startswith("::error file=b/multiply.cu,line=7,title=linkcheck ")


def test_a_step_summary_stays_within_its_limit(project):
    report = linkcheck.inspect(project.build())
    huge = replace(report.findings[0], message="é" * 50_000)

    text = markdown.render(replace(report, findings=(huge,) * 100))

    assert len(text.encode()) < 2**20
    assert "And 60 more" in text


def test_a_build_with_line_information_points_at_the_kernel(project, nvcc):
    shutil.copytree(builder.HERE / BROKEN, "src")
    lines = (project.root / "src/table.cuh").read_text().splitlines()
    kernel = next(n for n, line in enumerate(lines, 1) if "__global__" in line)

    report = linkcheck.inspect(builder.build(BROKEN, nvcc, builder.Variant(flags=("-lineinfo",))))

    assert places(report)[0] == ("src/table.cuh", kernel)
    assert [file for file, _ in places(report)[1:]] == ["src/add.cu", "src/multiply.cu"]


def test_every_format_leads_with_the_line_to_change(project):
    header = (builder.HERE / BROKEN / "table.cuh").read_bytes()
    hostile = header.replace(b"(T ", b"( /* \x1b[2J ##[a] ``` <b> \xff */ T ")
    project.write("src/table.cuh", hostile)
    kernel = next(n for n, line in enumerate(hostile.splitlines(), 1) if b"__global__" in line)

    _, written = reports(project, project.build(path="out/libtable.so"))

    assert written["github"].startswith(f"::error file=src/table.cuh,line={kernel},")
    (result, *_) = schemas.sarif(written["sarif"])["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": kernel}
    assert len(result["relatedLocations"]) == 1
    assert list(result["partialFingerprints"]) == ["linkcheck/v1"]
    first = schemas.inspect_json(written["json"])["findings"][0]
    assert json.loads(written["gitlab"])[0] == {
        "description": f"{first['message']}. Fix: {first['fix']}",
        "check_name": "merged-launcher",
        "fingerprint": first["fingerprint"],
        "severity": "critical",
        "location": {"path": "src/table.cuh", "lines": {"begin": kernel}},
    }
    for form in "text", "markdown", "junit":
        assert f"src/table.cuh:{kernel}" in written[form] and "\\x1b[2J" in written[form]
    for text in written.values():
        assert text.replace("\n", "").isprintable() and "##[" not in text


def test_gitlab_gets_a_fingerprint_for_each_of_two_libraries_of_one_name(project):
    project.build(path="a/libtable.so")
    project.write("b/libtable.so", project.build().read_bytes() + bytes(1))

    entries = json.loads(reports(project, "a", "b")[1]["gitlab"])

    assert [entry["severity"] for entry in entries].count("critical") == 2
    assert len({entry["fingerprint"] for entry in entries}) == len(entries)
