"""The GPUs that an old build served and a new one does not, which `diff` needs no target for."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from linkcheck.analysis.evidence import at_most_a_few, kernel_lines
from linkcheck.analysis.runnable import gencode, has_unknown_gpus, units
from linkcheck.model import names
from linkcheck.model.binary import Binary
from linkcheck.model.device import TEGRA
from linkcheck.model.findings import Finding, Severity
from linkcheck.model.targets import GPUS
from linkcheck.model.wording import count
from linkcheck.rules.unsupported_target import RULE


@dataclass(frozen=True)
class Support:
    """Where one binary's kernels run."""

    kernels: Mapping[str, frozenset[int]]  # SM numbers, by stable name.
    built_for: frozenset[int]

    @classmethod
    def of(cls, binary: Binary) -> Self | None:
        """None if the GPUs of some source file are not known, which is a gap already."""
        if not binary.is_checkable or any(map(has_unknown_gpus, binary.source_modules)):
            return None
        kernels = defaultdict[str, frozenset[int]](frozenset)
        for unit in units(binary):
            gpus = frozenset(filter(unit.images_for, GPUS))
            for kernel in unit.kernels:
                kernels[names.stable_name(kernel)] |= gpus
        built_for = {each.sm for unit in units(binary) for each in unit.architectures}
        return cls(dict(kernels), frozenset(built_for))

    @property
    def gpus(self) -> frozenset[int]:
        return frozenset().union(*self.kernels.values())

    @property
    def meant_for(self) -> frozenset[int]:
        """PTX serves Tegra GPUs by the way, and only a build that names one is meant for it."""
        return self.gpus - (TEGRA - self.built_for)


def all_lost(path: str, old: Support) -> Iterator[Finding]:
    if sms := set(old.meant_for):
        yield _finding(path, "it has no device code any longer, so nothing runs on", sms, ())


def findings(path: str, old: Support, new: Support, reported: Collection[str]) -> Iterator[Finding]:
    """`reported` names the GPUs that another finding is about."""
    wanted = {sm for sm in old.meant_for if f"sm_{sm}" not in reported}
    if new.kernels and (dropped := wanted - new.gpus):
        yield _finding(path, "no kernel runs any longer on", dropped, ())
    kept = wanted & new.gpus
    lost = {
        kernel: gpus
        for kernel, now in new.kernels.items()
        if (gpus := kept.intersection(old.kernels.get(kernel, ())) - now)
    }
    if lost:
        is_same = all(gpus == next(iter(lost.values())) for gpus in lost.values())
        consequence = f"{count(len(lost), 'kernel')} can no longer run on"
        consequence += "" if is_same else " some of"
        yield _finding(path, consequence, set().union(*lost.values()), lost)


def _finding(path: str, consequence: str, sms: set[int], kernels: Collection[str]) -> Finding:
    gpus = tuple(f"sm_{sm}" for sm in sorted(sms))
    return Finding(
        rule=RULE.name,
        severity=Severity.WARNING,
        message=f"{consequence} {', '.join(gpus)}, which the old build served",
        path=path,
        identity=gpus,
        evidence=tuple(at_most_a_few(kernel_lines(kernels, "has no cubin or PTX for that"))),
        fix=f"build with {gencode(sms) if len(sms) == 1 else 'those architectures'} again,"
        " or tell your users",
        architectures=gpus,
    )
