"""How a program is compiled and linked: a shell script that names its compiler `$NVCC`."""

from dataclasses import dataclass

from tests.scenarios.builder import LEAN, gencode

LIBRARIES = ("libfirst.so", "libsecond.so")

_LEVELS = {"-O0": 6, "-O1": 2, "-O2": 6, "-O3": 4, "-Os": 2}
_HOST_FLAGS = {
    "-fno-inline": 0.08,
    "-fvisibility=hidden": 0.25,
    "-fvisibility-inlines-hidden": 0.15,
    "-fno-plt": 0.12,
    "-fno-semantic-interposition": 0.1,
    "-mcmodel=large": 0.06,
    "-fcf-protection": 0.1,
    "-fstack-protector-all": 0.1,
    "-fno-exceptions,-fno-asynchronous-unwind-tables": 0.08,
    "-fno-omit-frame-pointer": 0.08,
    "-fno-rtti": 0.05,
    "-g1": 0.05,
}
_LINKER_FLAGS = {
    "-Bsymbolic": 0.08,
    "-Bsymbolic-functions": 0.06,
    "--version-script=exports.map": 0.15,
    "-z,now": 0.15,
}
# At most one of these, since some exclude each other.
_UNUSUAL_HOST_FLAGS = [
    *("-Og", "-Ofast", "-march=x86-64-v3", "-fno-toplevel-reorder", "-fno-gnu-unique"),
    *("-fno-threadsafe-statics", "-fno-optimize-sibling-calls", "-fno-devirtualize"),
    *("-finstrument-functions", "-fpatchable-function-entry=8", "-fzero-call-used-regs=all"),
    *("-ftrivial-auto-var-init=pattern", "-fprofile-arcs", "-fipa-pta", "-fno-jump-tables"),
]
_UNUSUAL_NVCC_FLAGS = ["-Xptxas=-O0", "--use_fast_math", "-maxrregcount=24", "-restrict"]
_CODE = {"sm_90": 14, "sm_90a": 1, "sm_90,compute_90": 2, "sm_80,sm_90": 1, "sm_90,sm_120": 1}
_PTX_ONLY = {"compute_80": 1}
_STUB_FLAG = {"": 5, "false": 4, "true": 1}


@dataclass(frozen=True)
class Recipe:
    toolkit: str
    linker: str
    is_rdc: bool
    folds_code: bool
    libraries: dict  # The files of each, in link order.
    levels: dict
    compile_flags: list
    link_flags: list
    strip: str

    def script(self):
        lines = ["set -e", f'lean="{" ".join(LEAN)}"']
        for file, level in self.levels.items():
            flags = " ".join([*self.compile_flags, f"-Xcompiler={level}"])
            lines.append(f"$NVCC $lean {flags} -c {file}.cu")
        for library, files in self.libraries.items():
            flags = " ".join([*(f"{file}.o" for file in files), *self.link_flags])
            lines.append(f"$NVCC -shared {flags} -Xlinker=-soname={library} -o {library}")
            if self.strip:
                lines.append(f"strip {self.strip} {library}")
        return "\n".join([*lines, "rm *.o\n"])


def choose_recipe(choices, files):
    toolkit = choices.pick("nvcc", ["12.8", "13"])
    is_rdc = choices.chance("-rdc", 0.22)
    targets = gencode(choices.pick("code", _CODE if is_rdc else _CODE | _PTX_ONLY).split(","))
    compile_flags = ["-std=c++17", "-w", "-Xcompiler=-fPIC", *targets]
    if debugging := choices.pick("debugging", {"": 16, "-G": 2, "-lineinfo": 2}):
        compile_flags.append(debugging)
    if is_rdc:
        compile_flags.append("-rdc=true")
    elif stub := choices.pick("stub flag", _STUB_FLAG):
        compile_flags.append(f"-static-global-template-stub={stub}")
    if hidden := choices.pick("hidden kernels", {"": 8, "false": 1, "true": 1}):
        compile_flags.append(f"-device-entity-has-hidden-visibility={hidden}")
    nvcc_flags = {"-default-stream=per-thread": 0.08, "-Xfatbin=-compress-all": 0.1}
    compile_flags += _some(choices, nvcc_flags)
    compile_flags += [f"-Xcompiler={flag}" for flag in _some(choices, _HOST_FLAGS)]
    if choices.chance("unusual nvcc flag", 0.05):
        compile_flags.append(choices.pick("nvcc flag", _UNUSUAL_NVCC_FLAGS))

    linker = choices.pick("linker", {"bfd": 11, "gold": 4, "mold": 3, "lld": 2})
    link_flags = ["-Xcompiler=-fPIC", f"-Xcompiler=-fuse-ld={linker}", "-Xlinker=-z,defs"]
    link_flags += targets
    link_flags += [f"-Xlinker={flag}" for flag in _some(choices, _LINKER_FLAGS)]
    folding = linker != "bfd" and choices.pick("--icf", {"": 6, "safe": 1, "all": 2})
    if folding:
        link_flags.append(f"-Xlinker=--icf={folding}")
    if collects := choices.chance("--gc-sections", 0.15):
        link_flags.append("-Xlinker=--gc-sections")
    if is_sorted := choices.chance("--sort-section", 0.02):
        link_flags.append("-Xlinker=--sort-section=name")
    if folding or collects or is_sorted:
        compile_flags.append("-Xcompiler=-ffunction-sections,-fdata-sections")
    if not is_rdc and choices.chance("--no-device-link", 0.75):
        link_flags.append("--no-device-link")
    if not choices.chance("static cudart", 0.2):
        link_flags.append("-cudart=shared")

    if choices.chance("a level for each file", 0.15):
        levels = {file: choices.pick(f"level of {file}", _LEVELS) for file in files}
    else:
        levels = dict.fromkeys(files, choices.pick("level", _LEVELS))
    if choices.chance("unusual host flag", 0.15):
        flag = choices.pick("host flag", _UNUSUAL_HOST_FLAGS)
        levels = {file: f"{level},{flag}" for file, level in levels.items()}
        link_flags += ["-lgcov"] * (flag == "-fprofile-arcs")
    order = choices.shuffled("link order", files)
    parts = [order]
    if choices.chance("two libraries", 0.18):
        cut = choices.pick("files in the first", range(1, len(files)))
        parts = [order[:cut], order[cut:]]
    return Recipe(
        toolkit=toolkit,
        linker=linker,
        is_rdc=is_rdc,
        folds_code=bool(folding),
        libraries=dict(zip(LIBRARIES, parts, strict=False)),
        levels=levels,
        compile_flags=compile_flags,
        link_flags=link_flags,
        strip=choices.pick("strip", {"": 5, "--strip-all": 4, "--discard-all": 1}),
    )


def _some(choices, probabilities):
    return [flag for flag, chance in probabilities.items() if choices.chance(flag, chance)]
