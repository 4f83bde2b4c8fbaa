"""One run of `inspect`: inputs -> model -> analysis -> rules -> policy -> report."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from linkcheck.analysis import old_images
from linkcheck.analysis.pieces import Pieces
from linkcheck.analysis.runnable import served_gpus
from linkcheck.checks import check_all
from linkcheck.errors import LinkcheckError
from linkcheck.inputs import Input, read_inputs
from linkcheck.model import census
from linkcheck.model.binary import Binary, InUse, Role
from linkcheck.model.coverage import Coverage, Gap
from linkcheck.model.environment import Environment
from linkcheck.model.findings import Finding
from linkcheck.model.report import KernelCount, Report, Summary, Unreadable, VariableCount, Watched
from linkcheck.model.rule import Context
from linkcheck.model.targets import parse_driver
from linkcheck.policy import baseline, baseline_file, ignores
from linkcheck.policy.exit_status import exit_code
from linkcheck.policy.packages import Builds, package_rows, with_advice
from linkcheck.policy.scope import Scope
from linkcheck.policy.settings import Settings
from linkcheck.progress import Progress
from linkcheck.rules import RULES, no_device_code
from linkcheck.sources.recorded import with_recorded_lines

_DEFAULT_MAX_JOBS = 16  # More add memory and little speed.


class Run(NamedTuple):
    """What watching a command adds to the binaries that it loaded."""

    summary: Watched
    in_use: Mapping[str, InUse]
    amend: Callable[[Context, Sequence[Finding | Gap]], list[Finding | Gap]]


def run(
    paths: Sequence[str],
    settings: Settings,
    *,
    symbol: str | None = None,
    write_baseline: Path | None = None,
    jobs: int | None = 1,
    on_progress: Callable[[int, int], None] | None = None,
    on_binary: Callable[[Binary], None] = lambda _: None,
    on_environment: Callable[[Environment], None] = lambda _: None,
    watched: Run | None = None,
) -> Report:
    """With `write_baseline`, every finding is accepted into that file, if the run read them all.

    More `jobs` than one, or None for one on each core, fork. That is for the command alone.
    `on_progress(done, total)` is called on this thread, and `done` never falls.
    `on_binary` sees each binary once the rules have, while its file is still open.
    """
    if not (paths or watched):
        raise LinkcheckError("no files to inspect")
    if jobs is not None and jobs < 1:
        raise LinkcheckError(f"the number of jobs must be at least 1, not {jobs}")
    file = write_baseline or settings.baseline
    # A baseline that cannot be read stops the run before the slow part.
    entries = baseline_file.read(file, may_be_new=bool(write_baseline)) if file else []
    jobs, results = jobs or min(_processors(), _DEFAULT_MAX_JOBS), _Results(symbol, on_binary)
    in_use = watched.in_use if watched else {}
    with closing(read_inputs(paths, jobs, Progress(on_progress), in_use)) as inputs:
        report = _inspect(inputs, settings, results, jobs, watched)
    environment, builds = results.environment, Builds(results.environment, report)
    on_environment(environment)
    findings = with_advice(builds.without_spare(report.findings), environment)
    report = ignores.apply(replace(report, findings=findings), settings)
    host_only = (load.path for load in environment.loads if not load.device_bytes)
    scope = Scope(report, [*paths, *host_only], settings)
    if write_baseline and not report.unreadable and report.coverage.files_checked:
        entries = baseline_file.update(write_baseline, partial(baseline.updated, report, scope))
    elif write_baseline:
        file = None
    if file:
        report = baseline.apply(report, file, entries, scope)
    report = _judged(report, settings)
    return replace(report, packages=package_rows(report, environment, builds, results.gpus))


def _processors() -> int:
    """Those that this process may use, which in a container are few of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _judged(report: Report, settings: Settings) -> Report:
    """Severities come last, so that raising one does not make known findings look worse."""
    rated = settings.rated
    findings = sorted(map(rated, report.findings), key=lambda finding: finding.severity.rank)
    return replace(
        report,
        findings=tuple(findings),
        ignored=tuple(replace(item, finding=rated(item.finding)) for item in report.ignored),
        baseline=report.baseline
        and replace(report.baseline, known=tuple(map(rated, report.baseline.known))),
        exit_code=exit_code(settings, findings, report.coverage, report.unreadable, report.watched),
        fail_on=settings.fail_on,
        config=str(settings.file) if settings.file else None,
    )


def _inspect(
    inputs: Iterable[Input], settings: Settings, results: "_Results", jobs: int, watched: Run | None
) -> Report:
    gpus = settings.gpus
    supported = None if settings.driver is None else parse_driver(settings.driver)
    rules = [rule for rule in RULES if settings.require_cuda or rule is not no_device_code.RULE]
    rules = [rule for rule in rules if rule.check or watched]

    def check(context: Context) -> list[Finding | Gap]:
        found = check_all(rules, context, jobs)
        return watched.amend(context, found) if watched else found

    unreadable = []
    for item in inputs:
        if isinstance(item, Unreadable):
            unreadable.append(item)
        elif isinstance(item, Environment):
            results.add_environment(item, check(Context((), gpus, supported, item)))
        else:
            judged = tuple(b for b in item if b.is_checkable or not b.has_device_code)
            context = Context(judged, () if item[0].role is Role.LOOSE else gpus, supported)
            results.add(item, check(context))

    findings = sorted(results.findings, key=lambda f: (f.severity.rank, f.path, f.rule, f.identity))
    coverage = Coverage(
        rules=tuple(rule.name for rule in rules),
        files=len(results.summaries) + len(unreadable),
        files_checked=results.files_checked,
        images=results.images,
        images_checked=results.images_checked,
        gaps=(*results.gaps, *results.pieces.gaps(has_targets=bool(gpus))),
    )
    return Report(
        binaries=tuple(results.summaries),
        findings=tuple(findings),
        symbol=results.symbol,
        kernels=tuple(results.kernels),
        variables=tuple(results.variables),
        coverage=coverage,
        unreadable=tuple(unreadable),
        watched=watched.summary if watched else None,
    )


@dataclass
class _Results:
    """What the report needs of the binaries, which are then let go."""

    symbol: str | None
    on_binary: Callable[[Binary], None]
    summaries: list[Summary] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    kernels: list[KernelCount] = field(default_factory=list)
    variables: list[VariableCount] = field(default_factory=list)
    pieces: Pieces = field(default_factory=Pieces)
    environment: Environment = field(default_factory=Environment)
    gpus: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Those that each binary serves.
    files_checked: int = 0
    images: int = 0
    images_checked: int = 0

    def add(self, binaries: Sequence[Binary], verdicts: Sequence[Finding | Gap]) -> None:
        findings = [verdict for verdict in verdicts if isinstance(verdict, Finding)]
        gaps = [verdict for verdict in verdicts if isinstance(verdict, Gap)]
        for old in old_images.needed([binary for binary in binaries if binary.is_checkable]):
            gaps.append(old.gap)
            self.images_checked -= len(old.images)
        self.findings += (with_recorded_lines(finding, binaries) for finding in findings)
        at_fault = {finding.path for finding in findings}
        for binary in binaries:
            self.on_binary(binary)
            if binary.role is not Role.BYSTANDER or binary.path in at_fault:
                self._add(binary, [*binary.gaps, *(g for g in gaps if g.path == binary.path)])

    def add_environment(self, environment: Environment, verdicts: Sequence[Finding | Gap]) -> None:
        self.environment = environment
        self.findings += (verdict for verdict in verdicts if isinstance(verdict, Finding))
        self.gaps += (*environment.gaps, *(v for v in verdicts if isinstance(v, Gap)))

    def _add(self, binary: Binary, gaps: list[Gap]) -> None:
        self.gaps += (
            gaps if binary.role.must_be_checked else [replace(g, is_total=False) for g in gaps]
        )
        self.summaries.append(census.summarize(binary))
        self.kernels += census.count_kernels(binary, self.symbol)
        self.variables += census.count_variables(binary, self.symbol)
        if binary.is_checkable:
            images = [image for module in binary.modules for image in module.images]
            self.pieces.add(binary)
            self.gpus[binary.path] = served_gpus(binary)
            self.files_checked += 1
            self.images += len(images)
            self.images_checked += sum(not image.problem for image in images)
