"""The device readers against cuobjdump and nvdisasm."""

import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from linkcheck.formats import fatbin
from linkcheck.formats.cubin import Cubin
from linkcheck.formats.line_table import first_line
from linkcheck.formats.roster import Roster
from linkcheck.isa import sass
from linkcheck.model.places import Location
from tests import needs
from tests.device import accesses
from tests.device.accesses import ARCHITECTURES

INSTRUCTION = re.compile(r"/\*(\w+)\*/\s+(@!?U?P\w+\s+)?([\w.]+)\s*([^;]*);")


def tool(name, *arguments):
    from_pypi = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")
    program = needs.tool(name, folder=from_pypi)
    return subprocess.check_output([program, *arguments], text=True)


@pytest.fixture(scope="module")
def built(each_nvcc):
    return accesses.build(each_nvcc, "optimised")


@pytest.fixture(scope="module", params=ARCHITECTURES[:-1])
def extracted(request, built, tmp_path_factory):
    """One cubin, as a file and parsed."""
    with accesses.entries(built) as entries:
        entry = entries[request.param]
        data = bytes(fatbin.Inflater().inflate(entry))
    path = tmp_path_factory.mktemp("cubin") / "a.cubin"
    path.write_bytes(data)
    return path, Cubin(data, entry.architecture.sm)


@pytest.fixture(scope="module")
def listings(extracted):
    """By kernel."""
    parts = re.split(r"\.section\s+\.text\.", tool("nvdisasm", "-c", "-g", extracted[0]))
    return {text.split(",")[0]: text for text in parts[1:]}


def test_images(built):
    listing = tool("cuobjdump", "-res-usage", "-ptx", built)
    wanted = re.findall(r"Fatbin (elf|ptx) code:\s+=+\s+arch = sm_(\d+)", listing)

    with accesses.entries(built) as entries:
        found = [entry.architecture for entry in entries.values()]

    assert len(wanted) == len(ARCHITECTURES)
    assert sorted(("ptx" if a.is_ptx else "elf", str(a.sm)) for a in found) == sorted(wanted)


def test_kernels_and_variables(extracted):
    path, cubin = extracted
    listing = re.sub(r"\bST[TO]_", "", tool("cuobjdump", "-symbols", path))  # As older ones say.
    symbols = [line.split() for line in listing.splitlines()]

    assert cubin.kernels.keys() == {row[-1] for row in symbols if "ENTRY" in row}
    objects = {row[-1] for row in symbols if "OBJECT" in row and "U" not in row}
    variables = {placed.variable.name for placed in cubin.variables.values()}
    assert variables == {name for name in objects if not re.match(r"[$.]|_ZZ|__nv_", name)}


def test_static_shared_memory(extracted):
    path, cubin = extracted
    usage = re.findall(r"Function (\w+):\s+.*SHARED:(\d+)", tool("cuobjdump", "-res-usage", path))
    reserved = 1024 if cubin.sm >= 90 else 0

    wanted = {kernel: int(size) - reserved for kernel, size in usage if int(size) > reserved}
    assert wanted
    assert cubin.by_kernel(cubin.shared_bytes, 0) == wanted


def test_a_guess_at_the_kernels_changes_nothing(extracted):
    cubin = extracted[1]
    first, second, *rest = cubin.kernels
    guesses = [[first, second], [second, first], [first[:-1], second], [first + "x", second], []]

    for guess in guesses:
        assert Cubin(cubin.data, cubin.sm, Roster(guess + rest)).kernels == cubin.kernels


def test_constant_loads(extracted, listings):
    cubin = extracted[1]
    sizes = {"8": 1, "16": 2, "64": 8, "128": 16}
    operand = re.compile(
        r"/\*(\w+)\*/(?:.*LDCU?\.[US]?(8|16|64|128))?.* "
        r"-?c\[0x([34])\]\[(U?R\d+)?\+?(?:U?RZ)?(-?0x\w+)?\]"
    )
    wanted = {
        (kernel, int(at, 16), int(bank), int(offset or "0", 16) & 0xFFFF, bool(index), size)
        for kernel, text in listings.items()
        for at, bits, bank, index, offset in operand.findall(text)
        for size in [sizes.get(bits, 4)]
    }

    found = {
        (kernel, at * sass.SIZE, bank, offset & 0xFFFF, is_indexed, size)
        for kernel, section in cubin.kernels.items()
        for at, bank, offset, is_indexed, size in zip(
            *sass.constant_loads(cubin.elf.data(section), cubin.sm, with_window=False), strict=True
        )
    }

    assert len(wanted) > 25
    assert found == wanted


def test_operations_guards_and_destinations(extracted, listings):
    cubin = extracted[1]
    named = ["BRA", "EXIT", "RET", "NOP", "LDG", "LDC", "LDS", "STG", "STS", "LEA", "LOP3", "S2R"]
    compared = 0
    for kernel, text in listings.items():
        code = sass.decode(cubin.elf.data(cubin.kernels[kernel]), cubin.sm)
        for at, guard, mnemonic, operands in INSTRUCTION.findall(text):
            instruction, name = code[int(at, 16) // sass.SIZE], mnemonic.split(".")[0]
            assert instruction.is_guarded == bool(guard)
            assert [n for n in named if getattr(sass, n) == instruction.opcode] == (
                [name] if name in named else []
            )
            if name != "RET" and (first := re.match(r"(U?)R(\d+),", operands)):
                assert instruction.destination == sass.UNIFORM * bool(first[1]) + int(first[2])
                compared += 1
    assert compared > 100


def test_branch_targets(extracted, listings):
    cubin = extracted[1]
    found, wanted = {}, {}
    for kernel, text in listings.items():
        code = sass.decode(cubin.elf.data(cubin.kernels[kernel]), cubin.sm)
        for at, label in re.findall(r"/\*(\w+)\*/.* (?:BRA|CALL)\b.*`\((.*)\)", text):
            index = int(at, 16) // sass.SIZE
            found[kernel, at] = code[index].branch_target(index) * sass.SIZE
            wanted[kernel, at] = int(INSTRUCTION.search(text.split(f"\n{label}:")[1])[1], 16)
    assert len(wanted) > 25
    assert found == wanted


def test_first_lines(extracted, listings):
    cubin = extracted[1]
    for kernel, text in listings.items():
        file, line = re.search(r'//## File "(.*?)", line (\d+)', text).groups()
        assert first_line(cubin, cubin.kernels[kernel]) == Location(file, int(line))
