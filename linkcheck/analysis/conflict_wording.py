"""What the rules about private state have in common when they report a `Verdict`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from linkcheck.analysis.conflicts import Cause, Verdict
from linkcheck.analysis.routes import Intent
from linkcheck.analysis.sides import Risk, is_by_kernel, is_read
from linkcheck.model import names
from linkcheck.model.binary import Binary, Module
from linkcheck.model.coverage import Gap
from linkcheck.model.findings import Evidence, Finding
from linkcheck.model.wording import count, some


def reported(
    binary: Binary, verdicts: Iterable[Verdict], rule: str, finding: Callable[[Verdict], Finding]
) -> Iterator[Finding | Gap]:
    """Where the compiler split a variable, the worst verdict on its pieces stands for all."""
    pieces = defaultdict(list)
    for verdict in verdicts:
        pieces[names.whole_variable(verdict.symbol)].append(verdict)
    for same in pieces.values():
        verdict = max(same, key=lambda verdict: verdict.risk)
        yield (
            Gap(binary.path, _doubt(verdict), rule)
            if verdict.risk is Risk.UNKNOWN
            else finding(verdict)
        )


def _doubt(verdict: Verdict) -> str:
    name = names.demangle(verdict.symbol)
    written, read, _ = verdict.conflicts[0]
    is_shared = written.place == read.place and (written.writes or written.host_may_write)
    is_hidden = any(r.helper and r.intent is not Intent.SURE for r in verdict.conflicts[0].routes)
    if is_shared and is_hidden:
        return (
            f"source files share one copy of `{name}` through a hidden function, which no longer"
            " shows whether it was inline"
        )
    if verdict.cause is Cause.SEPARATE_COPIES:
        return f"one copy of `{name}` may never be written, but its address could not be followed"
    if written.writes:
        return f"merged code uses `{name}`, and may or may not get the copy that is written"
    return (
        f"merged code uses `{name}`; no store to it was found, but its address could not be"
        " followed everywhere"
    )


def consequence(verdict: Verdict, files: str) -> str:
    """What goes wrong in `files`."""
    written, read, risk = verdict.conflicts[0]
    name = names.demangle(verdict.symbol)
    if risk is Risk.NONE_TODAY:
        return f"{files} share one copy of `{name}`, only because all its users are merged"
    is_own = len(read.place) == 1 and all(route.file in read.place for route in read.routes)
    if is_own and not read.writes and read.place != written.place:
        value = (
            f"an empty `{name}`" if read.starts_as_zeros else f"only the initial value of `{name}`"
        )
    else:
        value = f"the wrong copy of `{name}`"
    users = list(filter(is_read, read.routes)) or read.routes
    readers = "kernels" if any(map(is_by_kernel, users)) else "host functions"
    verb = "read" if risk is Risk.CERTAIN else "may read"
    return f"{readers} in {files} {verb} {value}, with no CUDA error"


def variable_line(verdict: Verdict, detail: str) -> Evidence:
    size = count(verdict.routes[0].accessor.copy.variable.size, "byte")
    return Evidence(
        f"{names.demangle(verdict.symbol)} ({size}, private)", detail, (verdict.symbol,)
    )


def in_order(modules: Iterable[Module]) -> list[Module]:
    return sorted(set(modules), key=lambda module: (module.number, module.label))


def file_names(modules: Iterable[Module]) -> str:
    return some(module.label for module in in_order(modules))
