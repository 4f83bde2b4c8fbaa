"""A run of the pipeline under a project's settings: ignores, the baseline, then severities."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from linkcheck import pipeline
from linkcheck.model.findings import Finding
from linkcheck.model.report import Report
from linkcheck.policy import baseline, baseline_file, ignores
from linkcheck.policy.exit_status import Policy
from linkcheck.policy.scope import Scope
from linkcheck.policy.settings import Settings


def check(
    paths: Sequence[str],
    settings: Settings,
    *,
    symbol: str | None = None,
    write_baseline: Path | None = None,
    jobs: int | None = 1,
    on_progress: Callable[[int, int], None] | None = None,
) -> Report:
    """With `write_baseline`, every finding is accepted into that file, if the run read them all."""
    file = write_baseline or settings.baseline
    is_new = write_baseline and not (write_baseline.is_file() and write_baseline.stat().st_size)
    entries = baseline_file.read(file) if file and not is_new else []
    report = pipeline.run(
        paths,
        symbol=symbol,
        targets=settings.targets,
        driver=settings.driver,
        jobs=jobs,
        on_progress=on_progress,
        require_cuda=settings.require_cuda,
    )
    report = ignores.apply(report, settings)
    scope = Scope(report, paths, settings)
    if write_baseline and not report.unreadable and report.coverage.files_checked:
        entries = baseline.updated(entries, report, scope)
        baseline_file.write(write_baseline, entries)
    elif write_baseline:
        file = None
    if file:
        report = baseline.apply(report, file, entries, scope)
    return _judged(report, settings)


def _judged(report: Report, settings: Settings) -> Report:
    """Severities come last, so that raising one does not make known findings look worse."""

    def rated(finding: Finding) -> Finding:
        return replace(finding, severity=settings.severity.get(finding.rule, finding.severity))

    findings = sorted(map(rated, report.findings), key=lambda finding: finding.severity.rank)
    policy = Policy(settings.fail_on, settings.strict)
    return replace(
        report,
        findings=tuple(findings),
        ignored=tuple(replace(item, finding=rated(item.finding)) for item in report.ignored),
        baseline=report.baseline
        and replace(report.baseline, known=tuple(map(rated, report.baseline.known))),
        exit_code=policy.exit_code(findings, report.coverage, report.unreadable),
        fail_on=settings.fail_on,
        config=str(settings.file) if settings.file else None,
    )
