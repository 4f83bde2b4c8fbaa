from collections.abc import Iterator

from linkcheck.analysis.evidence import labels, locations, sources
from linkcheck.analysis.gpu_choice import Choices
from linkcheck.analysis.runnable import (
    Unit,
    brief_unit_lines,
    device_link_lines,
    gencode,
    has_unknown_gpus,
    stranded,
    unit_lines,
    units,
)
from linkcheck.model.binary import Binary, Role
from linkcheck.model.findings import Finding, Severity
from linkcheck.model.rule import Context, Explanation, Rule
from linkcheck.model.symptoms import Symptom
from linkcheck.model.wording import count


def check(context: Context) -> Iterator[Finding]:
    for binary in context.binaries if context.targets else ():
        for sm in context.targets:
            if lacking := stranded(units(binary), sm):
                choices = Choices(binary, [sm])
                is_served = all(choices.has_alternative(unit, sm) for unit in lacking)
                yield (_note if is_served else _finding)(binary, sm, lacking)


def _finding(binary: Binary, sm: int, lacking: list[Unit]) -> Finding:
    total = len(units(binary)) + sum(map(has_unknown_gpus, binary.source_modules))
    is_all = len(lacking) == total
    is_one_part = total == 1 and binary.role is Role.INTERMEDIATE
    share = f"kernels of {len(lacking)} of {count(total, 'source file')}"
    link = device_link_lines(lacking, [sm])
    near = [[a for a in unit.architectures if a.may_run_on(sm)] for unit in lacking]
    if all(near):
        cubins = ", ".join(labels(a for architectures in near for a in architectures))
        message = f"{'its kernels' if is_all else share} may not run on sm_{sm}"
        message += f": NVIDIA does not promise that this Tegra GPU runs cubins for {cubins}"
    else:
        message = f"{'no kernel can' if is_all else f'{share} cannot'} run on sm_{sm}: "
        message += "the device link left them out" if link else "there is no cubin or PTX for it"
    is_certain = is_all and not is_one_part and not any(near)
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR if is_certain else Severity.WARNING,
        message=message,
        path=binary.path,
        identity=(f"sm_{sm}",),
        evidence=(*unit_lines(lacking), *link),
        fix=f"{'compile, and not only link,' if link else 'build'} with {gencode([sm])}"
        + ("" if is_all else ", or check the GPU before launching"),
        flags=(gencode([sm]),),
        architectures=(f"sm_{sm}",),
        sources=sources(unit.module for unit in lacking),
        locations=locations((unit.module, min(unit.kernels)) for unit in lacking),
    )


def _note(binary: Binary, sm: int, lacking: list[Unit]) -> Finding:
    total = len(units(binary))
    return Finding(
        rule=RULE.name,
        severity=Severity.NOTE,
        message=f"sm_{sm} is served by {total - len(lacking):,} of {count(total, 'source file')};"
        " the rest are alternatives for other GPUs, among which host code can choose",
        path=binary.path,
        identity=(f"sm_{sm}",),
        evidence=tuple(brief_unit_lines(lacking)),
        architectures=(f"sm_{sm}",),
        sources=sources(unit.module for unit in lacking),
    )


RULE = Rule(
    name="unsupported-target",
    summary="Kernels have no image that can run on a GPU named with `--target`.",
    check=check,
    usual_cause_of=(Symptom.NO_KERNEL_IMAGE,),
    can_cause=(Symptom.INVALID_DEVICE_FUNCTION, Symptom.SYMBOL_NOT_FOUND),
    explanation=Explanation(
        finds="""
For each `--target`, the modules with kernels that have neither a cubin nor PTX for that GPU, by the
table under `missing-architecture`. Modules built only for `a` or `f` targets count too, and so do
those that `nvprune` emptied or that the device link left out.

| Severity | When |
|---|---|
| error | No module can run there |
| warning | Some can, since the library may check the GPU before it launches the others |
| warning | A Tegra GPU has only an older cubin, as `sm_80` for `sm_87`, which may or may not run |
| warning | The file is a lone object that was found in a folder or wheel |
| warning | In `diff`, even with no `--target`: the old build served a GPU and the new does not |
| note | Each such module has an alternative that runs there, as `missing-architecture` defines it |

A cubin, fatbin or PTX file is held to the targets only if you name it.
""",
        why="""
A cubin runs only within its major version, and code for an `a` target on one GPU alone. Without
PTX there is nothing to fall back on, and a launch fails with "no kernel image is available for
execution on the device".
""",
        before="""
// For --target sm_120:
// nvcc -gencode arch=compute_90,code=sm_90
""",
        after="""
// nvcc -gencode arch=compute_90,code=sm_90 -gencode arch=compute_120,code=sm_120
""",
        cannot_see="""
Which kernels the library launches on that GPU, and code that it compiles or loads at run time. A
kernel whose body is empty on that GPU alone.
""",
    ),
)
