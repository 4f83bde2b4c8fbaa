"""`linkcheck diff`."""

from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import typer

from linkcheck.cli import checking, options, output
from linkcheck.errors import ExitCode


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="Anything that `inspect` takes.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Another build of the same.")],
    symbol: Annotated[
        str | None,
        typer.Option(metavar="GLOB", help="List every change to matching kernels and variables."),
    ] = None,
    target: options.Target = None,
    driver: options.Driver = None,
    output_format: Annotated[Format | None, output.FORMAT_OPTION] = None,
    reports: output.ReportOption = None,
    fail_on: options.FailOn = None,
    ignore: options.Ignore = None,
    config: options.Config = None,
    no_config: options.NoConfig = False,
    jobs: options.Jobs = None,
) -> None:
    """Compare two builds: findings, launchers, table copies and architectures.

    Only the findings that NEW has gained can fail the run.
    """
    from linkcheck.policy.comparison import Build, compare
    from linkcheck.policy.dropped_gpus import Support
    from linkcheck.reports.changes import render_json, render_markdown, render_text

    outputs = output.plan(Format, output_format, reports)
    targets = tuple(target) if target else None
    settings = checking.load_settings(
        config, no_config, ignore=ignore, targets=targets, driver=driver, fail_on=fail_on
    )
    output.refuse_overwriting(outputs, [old, new, settings.file, settings.baseline])
    settings = replace(settings, baseline=None)

    def read(path: str) -> Build:
        support: dict[str, Support | None] = {}
        host_only: list[str] = []
        report = checking.run(
            f"Inspecting {path}",
            [path],
            settings,
            symbol=symbol or "*",
            jobs=jobs,
            on_binary=lambda binary: support.update({binary.path: Support.of(binary)}),
            on_environment=lambda environment: host_only.extend(environment.host_only),
        )
        if report.unreadable and not report.binaries:
            raise typer.Exit(ExitCode.COULD_NOT_RUN)
        return Build(report, support, host_only)

    changes = compare(read(old), read(new), settings)

    def render(form: Format, color: bool) -> str:
        if form is Format.JSON:
            return render_json(changes)
        if form is Format.MARKDOWN:
            return render_markdown(changes, in_full=symbol is not None)
        return render_text(changes, color=color, in_full=symbol is not None)

    output.write(outputs, render)
    raise typer.Exit(changes.exit_code)
