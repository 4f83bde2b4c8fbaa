import json

import pytest

import linkcheck
from linkcheck.policy.config import load
from tests.projects import FIXED

IGNORE = '[[ignore]]\nrule = "merged-launcher"\nreason = "Never launched."\n'


@pytest.mark.parametrize(
    ("name", "heading"),
    [
        ("linkcheck.toml", ""),
        ("linkcheck.toml", "[tool.linkcheck]\n"),
        ("pyproject.toml", "[project]\nname = 'x'\n[tool.linkcheck]\n"),
    ],
)
def test_paths_are_relative_to_the_file_from_any_folder(project, monkeypatch, name, heading):
    project.write(name, f'{heading}paths = ["out/*.so"]\nbaseline = "ci/known.json"')
    project.build(path="out/libtable.so")
    monkeypatch.chdir(project.write("src/pyproject.toml", "not even TOML").parent)

    assert project.run("inspect", "--write-baseline", "../ci/known.json")[0] == 0
    code, out, _ = project.run("inspect")

    assert code == 0
    assert "in the baseline: merged-launcher in ../out/libtable.so" in out
    assert f"as set in ../{name}" in out


def test_the_search_stops_at_the_repository(project, monkeypatch):
    project.write("linkcheck.toml", "strict = true")
    monkeypatch.chdir(project.write("inner/.git").parent)

    assert load(None).file is None


@pytest.mark.parametrize(
    ("table", "has_own_file", "warning"),
    [
        ("linkcheck", True, "because ../linkcheck.toml takes its place"),
        ("linkchek", False, "did you mean [tool.linkcheck]?"),
        ("cuda-linkcheck", False, "did you mean [tool.linkcheck]?"),
        ("linkcheck", False, ""),
        ("linkchecker", False, ""),
        ("ruff", True, ""),
    ],
)
def test_a_table_that_is_passed_over_is_pointed_out(
    project, monkeypatch, table, has_own_file, warning
):
    project.write("pyproject.toml", f"[tool.{table}]\nstrict = true")
    if has_own_file:
        project.write("linkcheck.toml")
    monkeypatch.chdir(project.write("src/pyproject.toml", "not even TOML").parent)

    code, _, err = project.run("inspect", project.build(FIXED))

    assert code == 0
    assert warning in err and bool(err) == bool(warning)


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        *(
            ("pyproject.toml", f"[{heading}]", f"[{heading}] in pyproject.toml is not read; did")
            for heading in (
                *("tools.linkcheck", "linkcheck", "Tool.linkcheck", "tool.LINKCHECK"),
                *("tool.link_check", '"tool.linkcheck"', "tool-linkcheck"),
            )
        ),
        ("pyproject.toml", "# Café".encode("latin-1"), "not read: TOML must be saved as UTF-8"),
        *(
            (name, "", f"{name} is not read; did you mean linkcheck.toml?")
            for name in (".linkcheck.toml", "Linkcheck.toml", "linkcheck.toml.txt", "linkcheck.yml")
        ),
        ("linkcheck-nightly.toml", "", ""),
        ("pyproject.toml", "[dependency-groups]\nlinkcheck = []", ""),
    ],
)
def test_a_near_miss_is_pointed_out_whatever_is_read_instead(
    project, monkeypatch, name, content, warning
):
    project.write("linkcheck.toml")
    monkeypatch.chdir(project.write(f"src/{name}", content).parent)

    code, _, err = project.run("inspect")

    assert (code, err.count("warning:")) == (2, bool(warning))
    assert warning in err


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("pyproject.toml", "[tool.linkcheck]".encode("utf-16"), "must be saved as UTF-8"),
        ("pyproject.toml", "[tool.linkcheck] # é".encode("latin-1"), "must be saved as UTF-8"),
        ("linkcheck.toml", "[tool.LINKCHECK]", "no [tool.linkcheck] table"),
    ],
)
def test_the_search_stops_at_a_configuration_that_it_cannot_read(project, name, content, cause):
    project.write(name, content)

    code, _, err = project.run("inspect", project.build(FIXED))

    assert code == 2
    assert err.startswith(f"error: {name}: ") and cause in err


def test_python_warns_of_a_near_miss(project):
    project.write(".linkcheck.toml", 'paths = "*.so"')

    with pytest.warns(match="did you mean"), pytest.raises(linkcheck.LinkcheckError):
        linkcheck.inspect()


def test_a_rule_is_ignored_for_one_run(project):
    inspect = "inspect", project.build(), "--fail-on", "note"
    others = "--ignore", "duplicated-device-table, exported-launchers,"

    code, out, _ = project.run(*inspect, "--ignore", "merged-launcher", *others, "--ignore=ptx-jit")

    assert code == 0
    assert "ignored (--ignore): merged-launcher" in out and "unused" not in out
    assert project.run(*inspect, *others)[0] == 1
    assert "did you mean `merged-launcher`?" in project.run(*inspect, "--ignore=merged_launcher")[2]


def test_flags_override_the_file(project):
    project.write("ci/gate.toml", 'paths = "../libtable.so"\nfail-on = "note"\nstrict = true')
    project.build(FIXED)
    inspect = "inspect", "--config", "ci/gate.toml"

    assert project.run(*inspect)[0] == 1
    assert project.run(*inspect, "--fail-on", "error")[0] == 0
    project.damage()
    assert project.run(*inspect, "--fail-on", "error")[0] == 3
    assert project.run(*inspect, "--fail-on", "error", "--no-strict")[0] == 0


def test_severity_decides_the_exit_code_and_the_order(project):
    project.write("linkcheck.toml", '[severity]\nmerged-launcher = "note"')
    project.build()
    assert project.run("inspect", "libtable.so")[0] == 0
    assert project.run("inspect", "libtable.so", "--no-config")[0] == 1

    project.write("linkcheck.toml", 'severity = { duplicated-device-table = "error" }')
    project.build(FIXED)
    code, out, _ = project.run("inspect", "libtable.so", "--format", "json")
    assert (code, json.loads(out)["findings"][0]["rule"]) == (1, "duplicated-device-table")


def test_python_reads_a_configuration_only_when_asked(project):
    project.write("linkcheck.toml", 'paths = "*.so"\nfail-on = "note"')
    project.build(FIXED)

    assert linkcheck.inspect("libtable.so").exit_code == 0
    assert linkcheck.inspect("libtable.so", config="linkcheck.toml").exit_code == 1
    assert linkcheck.inspect().exit_code == 1
    assert linkcheck.inspect(fail_on="error").exit_code == 0


def test_the_file_as_people_save_it(project):
    text = 'targets = [90, 12.0, "sm_100"]\r\ndriver = 12.8\r\nfail-on = "Warning"\r\n'
    settings = load(project.write("linkcheck.toml", text.encode("utf-8-sig")))

    assert (settings.targets, settings.driver) == (("90", "12.0", "sm_100"), "12.8")
    assert settings.fail_on == "warning"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "set `paths` in linkcheck.toml"),
        ('paths = ["out/*.so"]', "nothing matches `out/*.so`"),
        ('fail_on = "note"', "no key `fail_on`; did you mean `fail-on`?"),
        ('fail-on = "fatal"', "`fail-on`: `fatal` is not a severity"),
        ('strict = "false"', "`strict`: expected true or false"),
        ('targets = ["sm_9"]', "`targets`: 'sm_9' is not a GPU architecture"),
        ("paths = [[]]", "`paths`: expected some text"),
        ('[severity]\nmerged-launch = "note"', "did you mean `merged-launcher`?"),
        ('[severity]\nmerged-launcher = "off"', "add an `ignore` entry with a reason"),
        ("[severity]\nstrict = true", "`strict` belongs above"),
        ('[[ignore]]\nrule = "merged-launcher"\nsymbol = "*"', "entry 1: `reason` is missing"),
        (IGNORE, "`symbol` is missing"),
        (IGNORE + 'symbols = "x"', "did you mean `symbol`?"),
        (IGNORE + 'symbol = ["a", "b"]', "write an entry for each"),
        (IGNORE + 'symbol = "a"\nbaseline = "b.json"', "`baseline` belongs above"),
        ("[linkcheck]\nstrict = true", "need no [linkcheck] heading"),
        ("paths = [", "linkcheck.toml: Invalid value"),
        ("[tool.other]", "has no [tool.linkcheck]"),
        ("strict = true".encode("utf-16"), "must be saved as UTF-8"),
    ],
)
def test_a_bad_file_stops_the_run_and_names_the_cause(project, content, cause):
    project.write("linkcheck.toml", content)

    code, out, err = project.run("inspect", "--config", "linkcheck.toml")

    assert (code, out) == (2, "")
    assert cause in err and "Traceback" not in err


@pytest.mark.parametrize(
    ("entry", "is_ignored"),
    [
        ('symbol = "*"', True),
        ('symbol = "g_*"', True),
        ('symbol = "fill_table"', True),
        ('symbol = "g_other"', False),
        ('symbol = "g_table"\nfile = "libtable.so"', True),
        ('symbol = "g_table"\nfile = "./out/*.so"', True),
        ('symbol = "g_table"\nfile = "table.so"', False),
    ],
)
def test_an_ignore_is_counted_or_pointed_out(project, entry, is_ignored):
    project.write("linkcheck.toml", IGNORE + entry)

    code, out, _ = project.run("inspect", project.build(path="out/libtable.so"))

    assert code == (0 if is_ignored else 1)
    assert ("ignored (Never launched.): merged-launcher" in out) == is_ignored
    assert out.endswith("; 1 ignored\n") == is_ignored
    assert ("unused ignore in linkcheck.toml" in out) != is_ignored
    assert "notes: 1 duplicated-device-table" in out


@pytest.mark.parametrize("heading", ["[severity]", "[[ignore]]"])
def test_a_table_that_was_left_outside_ours_is_pointed_out(project, heading):
    project.write("pyproject.toml", f"[tool.linkcheck]\n{heading}")

    assert f"did you mean [tool.linkcheck.{heading.strip('[]')}]?" in project.run("inspect")[2]
