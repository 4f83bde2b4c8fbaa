"""GPUs as people name them: in the forms of nvcc, CMake and PyTorch, or as products."""

import re
from collections.abc import Callable, Iterable, Iterator

from linkcheck.errors import LinkcheckError
from linkcheck.model.device import Architecture

_OLDEST_SM = 30
_FIRST_SPECIFIC_SM = 90  # The first with an `a` target.

# Patterns for products, from NVIDIA's list of compute capabilities. The first that fits is taken.
_PRODUCTS = {
    r"k40[cm]?": 35,
    r"k80": 37,
    r"m60|gtx 9[5-8]0": 52,
    r"p100": 60,
    r"p40?|gtx 10[5-8]0|titan xp": 61,
    r"v100s?|titan v": 70,
    r"(jetson )?(agx )?xavier( nx)?": 72,
    r"t4g?|gtx 16[356]0|rtx 20[6-8]0|titan rtx|quadro rtx [3-8]000": 75,
    r"(quadro )?t([4-6][05]0|1[02]00|2000)": 75,
    r"a(30|100|800)": 80,
    r"a(2|10g?|16|40)|(rtx )?a[1-6][05]00|rtx a[45]00|rtx (2050|30[5-9]0)": 86,
    r"(jetson )?(agx )?orin( nano| nx)?": 87,
    r"l(2|4|20|40s?)|rtx 40[5-9]0|rtx \d{4} (sff )?ada( generation)?": 89,
    r"h(20|100|200|800)|gh200": 90,
    r"b100|g?b200": 100,
    r"g?b300": 103,
    r"(jetson )?(agx )?thor": 110,
    r"rtx 50[5-9]0|rtx pro \d{3,4}( blackwell)?": 120,
    r"gb10|dgx spark": 121,
}
# As TORCH_CUDA_ARCH_LIST reads them.
_GENERATIONS = {
    "kepler+tesla": (37,), "kepler": (35,), "maxwell+tegra": (53,), "maxwell": (50, 52),
    "pascal": (60, 61), "volta+tegra": (72,), "volta": (70,), "turing": (75,),
    "ampere+tegra": (87,), "ampere": (80, 86), "ada lovelace": (89,), "ada": (89,),
    "hopper": (90,),
    "blackwell+tegra": (110,), "blackwell": (100, 103, 120, 121),
}  # fmt: skip

_SEPARATORS = " ,;"
_END = rf"(?=[{_SEPARATORS}]|$)"
_NUMBER = r"(sm_?|compute_)?([1-9][0-9]?)\.?([0-9])([af]?)(-real|-virtual|\+ptx)?"
# What nvidia-smi prints around a product's name, and which does not change its architecture.
_BRAND = r"((nvidia|geforce|tesla)[ _-])*"
_TRIM = (
    r"([ _-]?(ti|super|d|v2|laptop gpu|max-q|with max-q design|(server|workstation|sff) edition"
    r"|\(nvgpu\)|pcie|fhhl|sxm\d?|ac|nvl|hbm\de?|3e|\d+( ?gb|g)))*"
)


def _without_a_driver() -> Iterable[int]:
    raise LinkcheckError("only the `linkcheck` command asks the driver for `native`; name the GPU")


def parse_architectures(
    lists: Iterable[str], native: Callable[[], Iterable[int]] = _without_a_driver
) -> list[Architecture]:
    """What to build for the lists. `native` gives the SM numbers of this machine's GPUs."""
    return sorted({each for text in lists for each in _parse_list(text, native)})


def parse_targets(
    lists: Iterable[str], native: Callable[[], Iterable[int]] = _without_a_driver
) -> tuple[int, ...]:
    """The SM numbers of the GPUs that the lists name."""
    gpus = sorted({architecture.sm for architecture in parse_architectures(lists, native)})
    if gpus and gpus[0] < _OLDEST_SM:
        raise LinkcheckError(f"sm_{gpus[0]} is too old a GPU; the oldest known is sm_{_OLDEST_SM}")
    return tuple(gpus)


def architecture_for(sm: int) -> Architecture:
    """The machine code that can use every feature of one GPU."""
    return Architecture(is_ptx=False, sm=sm, suffix="a" if sm >= _FIRST_SPECIFIC_SM else "")


def _parse_list(text: str, native: Callable[[], Iterable[int]]) -> Iterator[Architecture]:
    """Spaces part the items and also the words of a product, so the list cannot be split first."""
    rest = " ".join(text.split()).lstrip(_SEPARATORS)

    def take(pattern: str) -> re.Match[str] | None:
        nonlocal rest
        if match := re.match(f"(?:{pattern}){_END}", rest, re.IGNORECASE | re.ASCII):
            rest = rest[match.end() :].lstrip(_SEPARATORS)
        return match

    while True:
        if number := take(_NUMBER):
            yield from _numbered(*(part.lower() for part in number.groups("")))
        elif generation := take(rf"({'|'.join(map(re.escape, _GENERATIONS))})(\+ptx)?"):
            sms = _GENERATIONS[generation[1].lower()]
            yield from map(architecture_for, sms)
            if generation[2]:
                yield Architecture(is_ptx=True, sm=sms[-1], suffix="")
        elif take("native"):
            yield from map(architecture_for, native())
        elif sm := next((sm for name, sm in _PRODUCTS.items() if take(_product(name))), None):
            yield architecture_for(sm)
        elif every := take("all|all-major"):
            raise LinkcheckError(
                f"`{every[0]}` depends on the compiler; give what `nvcc --list-gpu-code` prints"
            )
        else:
            raise LinkcheckError(
                f"{re.split('[,;]', rest)[0]!r} is not a GPU architecture or a known product;"
                " write it as sm_120, 120, 12.0 or RTX 5090"
            )
        if not rest:
            return


def _product(name: str) -> str:
    return f"{_BRAND}({name.replace(' ', '[ _-]?')}){_TRIM}"


def _numbered(prefix: str, major: str, minor: str, suffix: str, kind: str) -> list[Architecture]:
    cubin = Architecture(is_ptx=False, sm=int(major + minor), suffix=suffix)
    ptx = cubin._replace(is_ptx=True)
    if kind == "+ptx":
        return [cubin, ptx]
    return [ptx if prefix == "compute_" or kind == "-virtual" else cubin]
