"""The steps that `inspect`, `fix`, `run` and `diff` share."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkcheck.cli import native
from linkcheck.cli.progress import progress_bar
from linkcheck.model.findings import Finding
from linkcheck.model.report import Report
from linkcheck.model.targets import driver_note
from linkcheck.policy.settings import Settings
from linkcheck.text import printable
from linkcheck.timings import timed

if TYPE_CHECKING:
    from linkcheck.sources.tree import SourceTree


def load_settings(
    file: Path | None,
    no_search: bool,
    *,
    no_baseline: bool = False,
    ignore: Sequence[str] | None = None,
    **flags: Any,
) -> Settings:
    """The configuration, overridden by the flags that were given."""
    with timed("starting"):
        from linkcheck.policy import config, config_search

    settings = config.load(file) if file or not no_search else Settings()
    if not file and not no_search:
        for warning in config_search.overlooked(settings.file):
            print("warning:", printable(warning), file=sys.stderr)
    settings = (replace(settings, baseline=None) if no_baseline else settings).overridden(**flags)
    if note := driver_note(settings.driver or ""):
        print("note:", note, file=sys.stderr)
    rules = map(config.parse_rule, " ".join(ignore or ()).replace(",", " ").split())
    return replace(settings, targets=native.resolve(settings.targets), ignored_rules=tuple(rules))


def source_tree(settings: Settings) -> "SourceTree":
    from linkcheck.sources.tree import SourceTree

    for folder in filterfalse(os.path.isdir, settings.source):
        print("warning:", printable(f"there is no source folder {folder}"), file=sys.stderr)
    return SourceTree(settings.source)


def with_sources(
    report: Report, settings: Settings, is_wanted: Callable[[Finding], bool]
) -> Report:
    if not any(map(is_wanted, report.findings)):
        return report  # A healthy library need not wait for the parser to load.
    from linkcheck.sources.annotate import annotate

    with timed("searching the sources"):
        return annotate(report, source_tree(settings), is_wanted)


def run(description: str, paths: Sequence[str], settings: Settings, **options: Any) -> Report:
    """`pipeline.run`, with a progress bar and an error for each file that could not be read."""
    with timed("starting"):
        from linkcheck import pipeline

    baseline = options.get("write_baseline")
    before = _entries(baseline) if baseline else {}
    with progress_bar(description) as on_progress:
        report = pipeline.run(paths, settings, on_progress=on_progress, **options)
    for item in report.unreadable:
        print("error:", printable(f"{item.path}: {item.reason}"), file=sys.stderr)
    if baseline:
        done = "wrote" if report.baseline else "could not check the files, and so did not write"
        print(printable(f"{done} the baseline {baseline}"), file=sys.stderr)
        for dropped in sorted(before.keys() - _entries(baseline).keys(), key=before.__getitem__):
            print(printable(f"dropped from it: {before[dropped]}"), file=sys.stderr)
    return report


def _entries(baseline: Path) -> dict[str, str]:
    """A line for each, by its fingerprint."""
    from linkcheck.policy import baseline_file

    entries = baseline_file.read(baseline, may_be_new=True)
    return {e.fingerprint: f"[{e.rule}] in {e.file}: {e.message}" for e in entries}
