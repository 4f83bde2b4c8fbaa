"""What the GPU said of a program, what linkcheck says, and how the two compare."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

RECORDED = Path(__file__).with_name("recorded.txt")
_HARD = RECORDED.with_name("hard.txt")

_ANSWERS = ("error", "warning", "gap", "passed as complete")
_DISAGREEMENTS = {("wrong", "passed as complete"), ("right", "error")}


@dataclass(frozen=True)
class Verdict:
    """It lies beside the program's sources and libraries, and outlasts changes to the generator."""

    seed: int
    digest: str
    gpu: str
    fault: str | None
    features: list

    @property
    def label(self):
        return "wrong" if self.fault else "right"

    def save(self, folder):
        (folder / "verdict.json").write_text(json.dumps(asdict(self), indent=1))

    @classmethod
    def load(cls, folder):
        path = folder / "verdict.json"
        return cls(**json.loads(path.read_text())) if path.exists() else None


def inspect(libraries):
    """The column of the table that linkcheck's report belongs in, and the reasons."""
    import linkcheck  # The machine with the GPU need not have it.

    report = linkcheck.inspect(libraries)
    for severity in (linkcheck.Severity.ERROR, linkcheck.Severity.WARNING):
        if found := [finding for finding in report.findings if finding.severity == severity]:
            return severity.name.lower(), [f"[{f.rule}] {f.message}" for f in found]
    if report.coverage.is_complete:
        return "passed as complete", []
    unreadable = [file.reason for file in report.unreadable]
    return "gap", [gap.message for gap in report.coverage.gaps] + unreadable


def disagree(label, answer):
    return (label, answer) in _DISAGREEMENTS


def table(pairs, answers=_ANSWERS):
    """Markdown, from each program's label and answer."""
    counts = Counter(pairs)
    lines = [f"| On the GPU | {' | '.join(answers)} |", "|---|" + "--:|" * len(answers)]
    for label in ("wrong", "right"):
        row = [counts[label, answer] for answer in answers]
        lines.append(f"| {label.title()} ({sum(row)}) | {' | '.join(map(str, row))} |")
    return "\n".join(lines)


def record(verdicts):
    cards = ", ".join(sorted({verdict.gpu for verdict in verdicts}))
    lines = [f"# Seed, digest and verdict on: {cards}. Written by `--record`."]
    lines += [f"{verdict.seed} {verdict.digest} {verdict.label}" for verdict in verdicts]
    RECORDED.write_text("\n".join(lines) + "\n")


def recorded():
    rows = (
        line.split() for path in (RECORDED, _HARD) for line in path.read_text().splitlines()[1:]
    )
    return [(int(seed), digest, label) for seed, digest, label in rows]
