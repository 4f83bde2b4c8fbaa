"""GitLab's Code Quality report, which merge requests show beside the changed lines."""

from collections.abc import Iterator

from linkcheck.model.findings import Severity, digest
from linkcheck.model.places import Location
from linkcheck.model.report import Report
from linkcheck.reports import text
from linkcheck.reports.checkout import Checkout
from linkcheck.reports.documents import to_json
from linkcheck.text import printable

_SEVERITIES = {Severity.ERROR: "critical", Severity.WARNING: "major", Severity.NOTE: "info"}


def render(report: Report) -> str:
    return to_json(list(_issues(report, Checkout())))


def _issues(report: Report, checkout: Checkout) -> Iterator[dict[str, object]]:
    seen = set()
    for finding in report.findings:
        # Libraries of one name share a fingerprint, and GitLab shows only one entry for each.
        own = finding.fingerprint
        own = digest(own + checkout.from_root(finding.path)) if own in seen else own
        seen.add(own)
        words = f"{finding.message}. Fix: {finding.fix}" if finding.fix else finding.message
        place, severity = checkout.locate(finding)[0], _SEVERITIES[finding.severity]
        yield _issue(finding.rule, words, place, severity, own)
    # The format has nowhere else for these, and an empty report would say that all is well.
    paths = [item.path for item in report.unreadable] + [gap.path for gap in report.coverage.gaps]
    for path, line in zip(paths, text.not_checked(report), strict=True):
        place = Location(checkout.from_root(path))
        yield _issue("not-checked", f"not checked: {line}", place, "minor", digest(line))
    settings = report.config or (report.baseline.path if report.baseline else "")
    for line in text.stale_entries(report):
        yield _issue(
            "stale-entry", line, Location(checkout.from_root(settings)), "info", digest(line)
        )


def _issue(
    name: str, description: str, place: Location, severity: str, fingerprint: str
) -> dict[str, object]:
    return {
        "description": printable(description),
        "check_name": name,
        "fingerprint": fingerprint,
        "severity": severity,
        "location": {"path": place.file, "lines": {"begin": place.line or 1}},
    }
