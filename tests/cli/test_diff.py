import shutil
import zipfile

from tests.inputs import samples
from tests.projects import BROKEN, FIXED
from tests.reports import schemas
from tests.scenarios import builder


def changes(project, *arguments):
    code, out, _ = project.run("diff", *arguments, "--format", "json")
    document = schemas.diff_json(out)
    assert document["exit_code"] == code
    return document


def errors(findings):
    return [finding["rule"] for finding in findings if finding["severity"] == "error"]


def test_a_gained_finding_fails_and_the_launchers_tell_why(project):
    old, new = project.build(FIXED, "old.so"), project.build(path="new.so")

    code, out, _ = project.run("diff", old, new)

    assert code == 1
    assert "gained error[merged-launcher]: " in out
    assert "2 -> 1 2 fill_table<...>" in " ".join(out.split())
    (kernel,) = changes(project, old, new)["binaries"][0]["kernels"]
    assert (kernel["old"]["launchers"], kernel["new"]["launchers"]) == (2, 1)


def test_lost_and_kept_findings_pass(project):
    broken, fixed = project.build(), project.build(FIXED, "fixed.so")

    repaired, same = changes(project, broken, fixed), changes(project, broken, broken)

    assert (repaired["exit_code"], errors(repaired["lost"])) == (0, ["merged-launcher"])
    assert (same["exit_code"], errors(same["kept"])) == (0, ["merged-launcher"])
    assert same["gained"] == same["lost"] == same["binaries"][0]["kernels"] == []
    assert "lost error[merged-launcher]" in project.run("diff", broken, fixed)[1]


def for_gpus(nvcc, path, *architectures):
    folder = builder.HERE / FIXED
    command = [nvcc, *builder.gencode(architectures), "-shared", "-Xcompiler=-fPIC", "add.cu"]
    reads = [builder.HERE / "harness.h", *sorted(folder.glob("*.cu*"))]
    return shutil.copy(builder.cached(command, "one.so", reads=reads, folder=folder), path)


def warnings(document):
    return [f["message"] for f in document["gained"] if f["severity"] == "warning"]


def test_a_gpu_that_is_no_longer_served_is_a_warning(project, nvcc):
    old, new = project.build(FIXED), for_gpus(nvcc, "new.so", "sm_80")

    document = changes(project, old, new)

    assert document["exit_code"] == 0
    assert warnings(document) == ["no kernel runs any longer on sm_90, which the old build served"]
    strictly = "diff", old, new, "--fail-on=warning"
    assert project.run(*strictly)[0] == 1
    assert project.run(*strictly, "--ignore=unsupported-target")[0] == 0
    named = changes(project, old, new, "--target=H100")
    assert (warnings(named), errors(named["gained"])) == ([], ["unsupported-target"])
    project.write("linkcheck.toml", 'severity = { unsupported-target = "error" }')
    assert project.run("diff", old, new)[0] == 1


def test_ptx_serves_later_gpus(project, nvcc):
    cubin, ptx = for_gpus(nvcc, "cubin.so", "sm_80"), for_gpus(nvcc, "ptx.so", "compute_80")

    (warning,) = warnings(changes(project, ptx, cubin))

    assert "on sm_90, sm_100, " in warning
    assert "sm_86" not in warning and "sm_87" not in warning
    assert warnings(changes(project, cubin, ptx)) == []


def test_some_kernels_lose_a_gpu_that_the_library_keeps(project, nvcc):
    def library(path, **architectures):
        folder = builder.HERE / FIXED
        reads = [builder.HERE / "harness.h", *sorted(folder.glob("*.cu*"))]
        compile_ = [nvcc, "-c", "-Xcompiler=-fPIC"]
        objects = [
            builder.cached(
                [*compile_, *builder.gencode([a]), f"{name}.cu"], "x.o", reads=reads, folder=folder
            )
            for name, a in architectures.items()
        ]
        return shutil.copy(builder.cached(["g++", "-shared", *objects], "x.so"), path)

    old = library("old.so", add="sm_90a", multiply="compute_80")
    new = library("new.so", add="sm_90a", multiply="sm_80")

    every, some = warnings(changes(project, old, new))

    assert every.startswith("no kernel runs any longer on sm_100, ")
    assert some == "1 kernel can no longer run on sm_90, which the old build served"


def test_markdown_for_a_pull_request(project):
    old, new = project.build(FIXED, "old.so"), project.build(path="```@everyone.so")

    code, out, _ = project.run("diff", old, new, "--format=markdown")

    assert code == 1
    assert out.startswith("## linkcheck diff failed: gained 1 error")
    assert "### Gained\n\n````text\nerror[merged-launcher]" in out
    assert "everyone" not in "".join(out.split("````")[::2])
    assert "###" not in project.run("diff", old, old, "--format=markdown")[1]


def test_architectures_and_table_copies(project, nvcc):
    for_gpus(nvcc, "new.so", "sm_80")

    (binary,) = changes(project, project.build(FIXED), "new.so")["binaries"]
    words = " ".join(project.run("diff", "libtable.so", "new.so")[1].split())

    assert (binary["architectures_added"], binary["architectures_removed"]) == (
        ["sm_80"],
        ["sm_90"],
    )
    assert "architectures added sm_80 architectures removed sm_90" in words
    assert "2 -> 1 8 g_table" in words


def test_what_could_not_be_checked_is_not_lost(project):
    broken = project.build()

    document = changes(project, broken, "/bin/sh")

    assert (document["exit_code"], document["lost"]) == (3, [])
    assert errors(document["unchecked"]) == ["merged-launcher"]
    assert project.run("diff", broken, "gone.so")[:2] == (2, "")


def test_ignores_apply_and_the_baseline_does_not(project):
    old, new = project.build(FIXED, "old.so"), project.build()
    project.run("inspect", new, "--write-baseline", "known.json")

    project.write("linkcheck.toml", 'baseline = "known.json"')
    assert project.run("diff", old, new)[0] == 1
    project.write("linkcheck.toml", 'ignore = [{rule="merged-launcher", symbol="*", reason="why"}]')
    assert project.run("diff", old, new)[0] == 0


def wheel(project, version, libraries):
    with zipfile.ZipFile(name := f"table-{version}-py3-none-any.whl", "w") as archive:
        for path, scenario in libraries.items():
            # Identical members would be read once.
            archive.writestr(path, project.build(scenario).read_bytes() + path.encode())
    return name


def test_libraries_pair_by_name_and_namesakes_by_folder(project):
    old = {"t/a/_C.cpython-311-x86_64-linux-gnu.so": BROKEN, "t/b/_C.so": FIXED, "t/old.so": FIXED}
    new = {"t/b/_C.abi3.so": BROKEN, "t/a/_C.abi3.so": BROKEN}

    document = changes(project, wheel(project, "1.0", old), wheel(project, "2.0", new))

    gained = [f["path"] for f in document["gained"] if f["severity"] == "error"]
    assert gained == ["table-2.0-py3-none-any.whl!t/b/_C.abi3.so"]
    assert errors(document["kept"]) == ["merged-launcher"]
    assert [pair["old"]["path"][-6:] for pair in document["binaries"] if not pair["new"]] == [
        "old.so"
    ]


def test_a_library_that_is_left_without_device_code_is_not_just_removed(project):
    for path in "old/libkept.so", "old/libgone.so", "old/libcpu.so", "new/libkept.so":
        project.build(FIXED, path).write_bytes((project.root / path).read_bytes() + path.encode())
    shutil.copy(samples.host_only(), "new/libcpu.so")

    document = changes(project, "old", "new", "--fail-on=warning")

    assert [finding["path"] for finding in document["gained"]] == ["new/libcpu.so"]
    assert warnings(document)[0].startswith("it has no device code any longer")
    assert document["exit_code"] == 1
