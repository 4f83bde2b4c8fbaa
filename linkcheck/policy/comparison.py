"""Compares the reports on two builds. The old one serves as the baseline of the new."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple, TypeVar

from linkcheck.errors import ExitCode
from linkcheck.model.changes import BinaryChange, Changes
from linkcheck.model.file_names import shared_ending, stable_file_name
from linkcheck.model.findings import Finding, Severity
from linkcheck.model.grouping import group_by
from linkcheck.model.report import KernelCount, Report, Summary, VariableCount
from linkcheck.policy import dropped_gpus, ignores
from linkcheck.policy.dropped_gpus import Support
from linkcheck.policy.exit_status import exit_code
from linkcheck.policy.matching import match, record
from linkcheck.policy.settings import Settings
from linkcheck.rules import missing_architecture

_Count = TypeVar("_Count", KernelCount, VariableCount)
_Pair = tuple[Summary | None, Summary | None]  # Old and new. None if it was added or removed.


class Build(NamedTuple):
    report: Report
    support: Mapping[str, Support | None]  # By the path of each binary.
    host_only: Sequence[str]  # The libraries that have no device code, and so no summary.


def compare(old_build: Build, new_build: Build, settings: Settings) -> Changes:
    old, new = old_build.report, new_build.report
    pairs = list(_pairs(old.binaries, new.binaries))
    successor = {before.path: after.path for before, after in pairs if before and after}
    new = _with_dropped_gpus(old_build, new_build, successor, settings)
    earlier = group_by(old.findings, lambda finding: successor.get(finding.path, finding.path))
    later = group_by(new.findings, lambda finding: finding.path)

    gained, kept, gone = [], [], []
    ignored = {item.finding.fingerprint for item in new.ignored}
    for path in dict.fromkeys([*later, *earlier]):
        entries = {f: record(replace(f, path=path)) for f in earlier.get(path, ())}
        matching = match(later.get(path, ()), entries.values(), source="the old build")
        absent = {entry.fingerprint for entry in matching.absent} - ignored
        gained += matching.new
        kept += matching.known
        gone += [finding for finding, entry in entries.items() if entry.fingerprint in absent]
    for findings in gained, gone:
        findings.sort(key=lambda finding: finding.severity.rank)

    unchecked = [f for f in gone if _may_be_in_a_gap(f, successor.get(f.path), old, new)]
    code = exit_code(settings, gained, new.coverage, (*old.unreadable, *new.unreadable))
    return Changes(
        old=old,
        new=new,
        binaries=tuple(_change(pair, old, new) for pair in pairs),
        gained=tuple(gained),
        lost=tuple(finding for finding in gone if finding not in unchecked),
        kept=tuple(kept),
        unchecked=tuple(unchecked),
        exit_code=exit_code(settings, (), old.coverage, ()) if code is ExitCode.PASSED else code,
    )


def _with_dropped_gpus(
    old: Build, new: Build, successor: Mapping[str, str], settings: Settings
) -> Report:
    """The new build's report, with the findings that only the old build can show."""
    targets = {f"sm_{sm}" for sm in settings.gpus}
    found: list[Finding] = []
    for before, after in successor.items():
        reported = targets | (_warned_of(new.report, after) - _warned_of(old.report, before))
        if (earlier := old.support.get(before)) and (later := new.support.get(after)):
            found += dropped_gpus.findings(after, earlier, later, reported)
    emptied = _emptied(old, new)
    for before in sorted(old.support.keys() - successor.keys()):
        if (earlier := old.support[before]) and (path := emptied.get(stable_file_name(before))):
            found += dropped_gpus.all_lost(path, earlier)
    added = ignores.apply(replace(new.report, findings=tuple(map(settings.rated, found))), settings)
    return replace(
        new.report,
        findings=(*new.report.findings, *added.findings),
        ignored=(*new.report.ignored, *added.ignored),
    )


def _emptied(old: Build, new: Build) -> dict[str, str]:
    """By name, the libraries without device code that only the new build has."""
    earlier = set(map(stable_file_name, old.host_only))
    return {name: path for path in new.host_only if (name := stable_file_name(path)) not in earlier}


def _warned_of(report: Report, path: str) -> set[str]:
    """The GPUs that some of the binary's source files are reported to lack."""
    return {
        gpu
        for finding in report.findings
        if (finding.path, finding.rule) == (path, missing_architecture.RULE.name)
        and finding.severity is not Severity.NOTE
        for gpu in finding.architectures
    }


def _pairs(old: Sequence[Summary], new: Sequence[Summary]) -> Iterator[_Pair]:
    """Old and new binaries, paired by name and then by folder. Two lone ones always pair."""
    candidates = [
        (before, after)
        for before, after in product(old, new)
        if len(old) == len(new) == 1
        or stable_file_name(before.path) == stable_file_name(after.path)
    ]
    candidates.sort(key=lambda pair: -shared_ending(*(_stable_path(each.path) for each in pair)))
    successors: dict[Summary, Summary] = {}
    for before, after in candidates:
        if before not in successors and after not in successors.values():
            successors[before] = after
    yield from ((before, successors.get(before)) for before in old)
    yield from ((None, after) for after in new if after not in successors.values())


def _stable_path(path: str) -> str:
    return f"{path.rpartition('/')[0]}/{stable_file_name(path)}"


def _may_be_in_a_gap(finding: Finding, successor: str | None, old: Report, new: Report) -> bool:
    """Whether the new build has a gap in which the finding could lie."""
    if successor is None:
        return bool(new.unreadable)
    was_partial = any(gap.path == finding.path and not gap.rule for gap in old.coverage.gaps)
    return any(
        gap.rule == finding.rule if gap.rule else gap.is_total or not was_partial
        for gap in new.coverage.gaps
        if gap.path == successor
    )


def _change(pair: _Pair, old: Report, new: Report) -> BinaryChange:
    before, after = pair
    if not before or not after:
        return BinaryChange(before, after)
    paths = before.path, after.path
    return BinaryChange(
        before,
        after,
        kernels=tuple(_differing(old.kernels, new.kernels, *paths)),
        variables=tuple(_differing(old.variables, new.variables, *paths)),
    )


def _differing(
    old: Iterable[_Count], new: Iterable[_Count], old_path: str, new_path: str
) -> Iterator[tuple[_Count, _Count]]:
    earlier = {count.symbol: count for count in old if count.path == old_path}
    for count in new:
        before = earlier.get(count.symbol) if count.path == new_path else None
        if before and replace(before, path=new_path) != count:
            yield before, count
