"""Bare cubin, fatbin and PTX files."""

import codecs
import subprocess

import pytest

import linkcheck
from linkcheck import ExitCode
from linkcheck.toolchain import find_nvcc
from tests.inputs import samples


@pytest.mark.parametrize("kind", ["cubin", "fatbin", "ptx"])
def test_device_code_is_counted_and_the_lack_of_host_code_is_a_gap(kind, nvcc):
    report = linkcheck.inspect(samples.device_code(nvcc, kind), symbol="*")

    assert report.exit_code is ExitCode.PASSED and not report.findings
    assert report.binaries[0].kernels == 3
    assert {variable.name for variable in report.variables} == {"g_scale", "g_table"}
    assert any("no host code" in gap.message for gap in report.coverage.gaps)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90a", "sm_100a"])
def test_a_cubin_knows_its_architecture(architecture, each_nvcc):
    if not find_nvcc(each_nvcc).accepts(f"-arch={architecture}"):
        pytest.skip(f"this nvcc has no {architecture}")
    cubin = samples.device_code(each_nvcc, "cubin", f"-arch={architecture}")

    assert linkcheck.inspect(cubin).binaries[0].architectures == (architecture,)


def test_a_target_applies(nvcc):
    cubin, ptx = (samples.device_code(nvcc, kind) for kind in ("cubin", "ptx"))

    assert samples.problems(linkcheck.inspect(cubin, targets="sm_120"))
    assert not samples.problems(linkcheck.inspect(cubin, targets="sm_86"))
    assert samples.problems(linkcheck.inspect(ptx, targets="sm_75"))


SAVED = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "bom": lambda text: codecs.BOM_UTF8 + text,
    "bom-before-version": lambda text: codecs.BOM_UTF8 + text[text.index(b".version") :],
    "licence": lambda text: b"// Copyright \xa9 { someone\n" * 300 + text,
    "long-licence": lambda text: b"/* Copyright { someone\n" * 2000 + b"*/\n" + text,
    "no-last-newline": bytes.rstrip,
    "from-nvrtc": lambda text: text + b"\0",
    "preprocessed": lambda text: b'# 1 "add.ptx"\n' + text,
    "indented": lambda text: text.replace(b"\n.", b"\n\t."),
    "comment-in-header": lambda text: text.replace(b".target", b"/* for */ .target"),
    "old-header": lambda text: b"/*\n.version 6.0\n.target sm_50\n*/\n" + text,
    "old-kernel": lambda text: text + b"/*\n.visible .entry old()\n{\nret;\n}\n*/\n",
}


@pytest.mark.parametrize("how", SAVED)
def test_ptx_as_people_save_it(how, nvcc, tmp_path):
    text, path = samples.device_code(nvcc, "ptx").read_bytes(), tmp_path / "add.ptx"
    path.write_bytes(text)
    clean = linkcheck.inspect(path, symbol="*")
    path.write_bytes(SAVED[how](text))

    assert linkcheck.inspect(path, symbol="*") == clean


CUT = {
    "in-a-keyword": lambda text: text[: text.rindex(b".entry") + 3],
    "in-a-name": lambda text: text[: text.rindex(b".entry") + 12],
    "in-parameters": lambda text: text[: text.index(b".param") + 6],
    "in-a-body": lambda text: text[: text.rindex(b"ret;") + 4],
    "in-a-comment": lambda text: text + b"/* and",
    "zeroed": lambda text: text[: text.rindex(b".entry")].ljust(len(text), b"\0"),
}


@pytest.mark.parametrize("where", CUT)
def test_ptx_that_was_cut_short(where, nvcc, tmp_path):
    text, path = samples.device_code(nvcc, "ptx").read_bytes(), tmp_path / "add.ptx"
    path.write_bytes(CUT[where](text))
    (item,) = linkcheck.inspect(path).unreadable

    assert item.reason.startswith(("truncated PTX", "corrupt PTX"))


def test_a_section_copied_out_of_a_library(broken, tmp_path):
    command = ["objcopy", "-Obinary", "--only-section=.nv_fatbin", broken, tmp_path / "all.fatbin"]
    subprocess.run(command, check=True)

    assert linkcheck.inspect(tmp_path / "all.fatbin").binaries[0].modules == 2
