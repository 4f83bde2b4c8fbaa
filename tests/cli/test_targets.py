"""Targets and drivers, as people type them."""

import pytest

import linkcheck
from linkcheck import LinkcheckError
from linkcheck.model.gpu_names import parse_targets
from linkcheck.model.targets import parse_driver
from tests.projects import FIXED

SPELLINGS = {
    (120,): [
        *("sm_120", "sm120", "120", "12.0", " SM_120a ", "compute_120", "120f-virtual"),
        *("RTX 5090", "rtx5090", "RTX_5090", "NVIDIA GeForce RTX 5070 Ti Laptop GPU"),
        "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
        "NVIDIA GeForce RTX 5090 D v2",
        "NVIDIA RTX PRO 4000 Blackwell SFF Edition",
    ],
    (80, 86, 90): [
        *("8.0;8.6;9.0+PTX", "8.0 8.6 9.0a+PTX", "80-real;86-real;90;", "sm_80, sm_86,\n sm_90"),
        *("Ampere;Hopper", "A100 RTX 3090 H100", "A100 80 GB, A10G, NVIDIA H100 80GB HBM3"),
        "NVIDIA A100-SXM4-40GB\nNVIDIA RTX A6000\nNVIDIA GH200 480GB\n",
    ],
    (75,): [
        "Tesla T4",
        "NVIDIA T1000 8GB",
        "Quadro RTX 5000",
        "RTX 2080 Ti",
        "RTX 2070 with Max-Q Design",
    ],
    (86,): ["A10", "RTX A4000", "RTX A1000", "RTX A400", "RTX 2050"],
    (87,): ["Jetson AGX Orin", "Ampere+Tegra", "Orin (nvgpu)"],
    (89,): ["L40S", "RTX 4090 D", "NVIDIA RTX 5000 Ada Generation", "Ada", "Ada Lovelace"],
    (90,): ["NVIDIA GH200 144G HBM3e", "NVIDIA H20-3e", "Hopper+PTX"],
    (100, 103, 121): ["B200,GB300,DGX Spark", "B200, NVIDIA B300 SXM6 AC, GB10"],
}


@pytest.mark.parametrize("gpus", SPELLINGS, ids=str)
def test_spellings_of_targets(gpus):
    for text in SPELLINGS[gpus]:
        assert parse_targets([text]) == gpus, text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "write it as sm_120") for text in ("", ";", "12.", "sm_1200", "90b", "H1000")),
        ("8.0;RTX 6000;9.0", "'RTX 6000' is not"),  # Three generations have one.
        ("H100 MI300", "'MI300' is not"),
        ("12", "sm_12 is too old"),
        ("all-major", "nvcc --list-gpu-code"),
        ("native", "only the `linkcheck` command"),
    ],
)
def test_no_part_of_a_list_is_dropped(text, cause):
    with pytest.raises(LinkcheckError, match=cause):
        parse_targets([text])


def test_the_flag_the_configuration_and_python_agree(project):
    library, typed = project.build(FIXED), "9.0+PTX;RTX 4090"
    project.write("gate.toml", f'targets = "{typed}"')

    for option in ("--target", typed), ("--config", "gate.toml"):
        code, out, _ = project.run("inspect", library, *option)
        assert (code, out.count("no kernel can run")) == (1, 1)
        assert "no kernel can run on sm_89" in out
    assert linkcheck.inspect(library, targets=typed).findings[0].architectures == ("sm_89",)
    assert linkcheck.inspect(library, targets=9.0).exit_code == 0


@pytest.mark.parametrize("command", ["inspect x.so", "diff x.so y.so", "build --arch=native"])
def test_native_without_a_gpu_is_an_error(project, run_linkcheck, command):
    project.write("linkcheck.toml", 'targets = ["sm_90", "native"]')

    result = run_linkcheck(*command.split(), env={"CUDA_VISIBLE_DEVICES": ""})

    assert result.returncode == 2
    assert "`native` needs this machine's GPU, and there is no GPU" in result.stderr


@pytest.mark.gpu
def test_native_is_this_machines_gpu(project):
    from linkcheck.cli import native
    from linkcheck.gpu import open_device

    gpus = parse_targets(native.resolve(["native"]))
    assert open_device().architecture in [f"sm_{sm}" for sm in gpus]
    inspect = "inspect", project.build(FIXED), "--format=json", "--target"
    assert project.run(*inspect, "native") == project.run(*inspect, ",".join(map(str, gpus)))


@pytest.mark.parametrize(
    "text", ["12.8", "570", "570.86.15", "572.83", "R570", "12.8.1", "CUDA 12.8"]
)
def test_spellings_of_a_driver(text):
    assert parse_driver(text) == (12, 8)


@pytest.mark.parametrize("text", ["", "latest", "5", "390.48"])
def test_any_other_driver_is_an_error_that_shows_the_form(text):
    with pytest.raises(LinkcheckError, match=r"12\.8"):
        parse_driver(text)


def test_a_driver_newer_than_the_table_is_judged_as_the_newest(project):
    inspect = "inspect", project.build(FIXED), "--driver"

    code, out, err = project.run(*inspect, "990.12.01")

    assert project.run(*inspect, "615.71.09") == (code, out, "")
    assert code == 0
    assert err.startswith("note: driver 990.12.01 is newer than any")
    assert "judged as driver 615 (CUDA 13.4)" in err
    with pytest.warns(match="judged as driver 615"):
        assert linkcheck.inspect("libtable.so", driver="990").exit_code == 0
