from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from linkcheck.analysis.evidence import symbol_lines
from linkcheck.analysis.interposition import offsets
from linkcheck.analysis.libraries import Library, Pair, libraries, no_call_graph, pairs
from linkcheck.analysis.merging import dropped_kernels
from linkcheck.model.coverage import Gap
from linkcheck.model.findings import Evidence, Finding, Severity
from linkcheck.model.host import CallGraph, Export
from linkcheck.model.rule import Context, Explanation, Rule
from linkcheck.model.symptoms import Symptom
from linkcheck.model.wording import count, some

_FIX = "build with -Xcompiler=-fvisibility=hidden, or link with -Xlinker=-Bsymbolic-functions"
_FLAGS = ("-Xcompiler=-fvisibility=hidden",)


@dataclass
class _Clash:
    """One symbol, or all those that the same libraries share."""

    launchers: set[str] = field(default_factory=set)
    helpers: set[str] = field(default_factory=set)
    victims: set[Library] = field(default_factory=set)  # Their own uses may bind elsewhere.
    dependencies: set[tuple[Library, Library]] = field(default_factory=set)  # There they do.
    may_meet: bool = False  # False if Python keeps each two of the libraries apart.

    def add(self, other: "_Clash") -> None:
        self.launchers |= other.launchers
        self.helpers |= other.helpers
        self.victims |= other.victims
        self.dependencies |= other.dependencies
        self.may_meet |= other.may_meet


def check(context: Context) -> Iterator[Finding | Gap]:
    every = libraries(context)
    unread: set[Library] = set()

    def helpers(library: Library) -> frozenset[int]:
        if library.host.calls is None:
            unread.add(library)
            return frozenset()
        return library.host.calls.handle_code.launch_helpers

    clashes: dict[str, _Clash] = defaultdict(_Clash)
    sharers: dict[str, set[Library]] = defaultdict(set)
    for pair in pairs(every):
        both = pair.first, pair.second
        if not all(library.launchers for library in both):
            continue
        if not pair.has_two_runtimes:
            yield from _taken_over_without_code(pair)
            continue
        common, may_meet = pair.common_symbols(), not pair.is_kept_apart
        if may_meet:
            yield from _handed_over(pair, common)
        for symbol in common:
            for victim in both:
                export = victim.host.symbols.exports[symbol]
                if not (export.is_function and export.is_preemptible):
                    continue
                if export.address in victim.launchers:
                    clashes[symbol].launchers.add(symbol)
                elif export.address in helpers(victim):
                    clashes[symbol].helpers.add(symbol)
                else:
                    continue
                sharers[symbol].update(both)
                clashes[symbol].victims.add(victim)
                clashes[symbol].may_meet |= may_meet
                if pair.is_dependency and victim is pair.second:
                    clashes[symbol].dependencies.add(both)

    groups: dict[tuple[Library, ...], _Clash] = defaultdict(_Clash)
    for symbol, clash in clashes.items():
        groups[tuple(library for library in every if library in sharers[symbol])].add(clash)
    yield from (_finding(group, clash) for group, clash in groups.items())
    yield from (no_call_graph(library.binary, RULE.name) for library in every if library in unread)


def _handed_over(pair: Pair, common: list[str]) -> Iterator[Finding]:
    """Exports that take a launcher or a shadow to a runtime that it was not registered with."""
    for other, victim, *_ in pair.orders:
        exports, calls = victim.host.symbols.exports, victim.host.calls
        replaced = {s: exports[s] for s in common if exports[s].is_preemptible}
        if not (replaced and calls):
            continue
        getters = _used(calls, replaced, calls.handle_code.launcher_sources)
        copiers = _used(calls, replaced, calls.handle_code.symbol_helpers)
        if getters or copiers:
            kinds = {"launches": getters, "copies of variables": copiers}
            lost = " and ".join(kind for kind, symbols in kinds.items() if symbols)
            yield Finding(
                rule=RULE.name,
                severity=Severity.WARNING,
                message=f"the library's {lost} may be lost: it shares"
                f" {count(len(getters | copiers), 'symbol')} with {other.name}, which has another"
                " CUDA runtime",
                path=victim.binary.path,
                identity=(other.name, "handles"),
                evidence=(
                    *symbol_lines(getters, "exported by both, and gives out a kernel's address"),
                    *symbol_lines(copiers, "exported by both, and copies the variable it is given"),
                ),
                fix="build with -Xcompiler=-fvisibility=hidden",
                flags=_FLAGS,
            )
            return


def _used(calls: CallGraph, replaced: Mapping[str, Export], among: frozenset[int]) -> set[str]:
    """Those that hold one of the addresses, and have a user that is not replaced itself."""
    if not among:
        return set()
    symbols = {e.address + at: symbol for symbol, e in replaced.items() for at in offsets(e)}
    found = calls.users(among.intersection(symbols))
    return {symbols[address] for address, users in found.items() if users.difference(symbols)}


def _taken_over_without_code(pair: Pair) -> Iterator[Finding]:
    """A device link drops the inline kernels that nothing launches, but not their launchers."""
    for first, victim, *_ in pair.orders:
        dropped = dropped_kernels(first.binary) - dropped_kernels(victim.binary)
        if not dropped or pair.is_kept_apart:
            continue
        exports = victim.host.symbols.exports
        if lost := [s for s in pair.common_symbols() if s in dropped and exports[s].is_preemptible]:
            yield Finding(
                rule=RULE.name,
                severity=Severity.WARNING,
                message=f"launches of {count(len(lost), 'kernel')} may fail with 'named symbol not"
                f" found': {first.name} exports the same launcher, and has no code for it",
                path=victim.binary.path,
                identity=(first.name,),
                evidence=tuple(symbol_lines(lost, f"dropped by the device link of {first.name}")),
                fix=_FIX,
                flags=_FLAGS,
            )


def _finding(group: tuple[Library, ...], clash: _Clash) -> Finding:
    dependencies = sorted(clash.dependencies, key=lambda both: [*map(group.index, both)])
    victim = dependencies[0][1] if dependencies else max(clash.victims, key=group.index)
    others = [library.name for library in group if library is not victim]
    kinds = {"kernel launcher": clash.launchers, "launch helper": clash.helpers}
    shared = " and ".join(count(len(symbols), kind) for kind, symbols in kinds.items() if symbols)
    static = [library.name for library in group if library.host.symbols.has_static_runtime]
    evidence = [
        *symbol_lines(clash.launchers, "each library exports the host function that launches it"),
        *symbol_lines(clash.helpers, "exported by each, and launches the kernel that it is given"),
        Evidence("a static CUDA runtime", f"in {some(static)}"),
        *(
            Evidence(user.name, f"needs {needed.name}, and comes first")
            for user, needed in dependencies[:1]
        ),
    ]
    if dependencies:
        severity, effect = Severity.ERROR, "the library's launches are lost"
    elif clash.may_meet:
        severity, effect = Severity.WARNING, "the library's launches may be lost"
    else:
        severity, effect = Severity.NOTE, "if Python used RTLD_GLOBAL, launches could be lost"
    return Finding(
        rule=RULE.name,
        severity=severity,
        message=f"{effect}, with no CUDA error: it shares {shared} with {some(others)}, which has"
        " another CUDA runtime",
        path=victim.binary.path,
        identity=tuple(others),
        evidence=tuple(evidence),
        fix=_FIX,
        flags=_FLAGS,
    )


RULE = Rule(
    name="interposed-launcher",
    summary="Libraries export the same launcher or launch helper, and one cannot serve the other.",
    check=check,
    can_cause=(
        Symptom.INVALID_HANDLE,
        Symptom.NOT_CONFIGURED,
        Symptom.INVALID_SYMBOL,
        Symptom.WRONG_VALUES,
        Symptom.SYMBOL_NOT_FOUND,
    ),
    explanation=Explanation(
        finds="""
Libraries that are given together and do not share one CUDA runtime, because at least one has it
linked in, where both export a function that one of them calls through the dynamic linker, and that
function is a kernel's launcher or a helper that launches or configures a kernel that it is given.
One finding for each set of libraries: an error if one needs the other, else a warning. It is a note
for a Python extension module and an unrelated library, since Python opens a module privately.

Also a warning where one library's own code uses any of these that both export: a table of kernels,
a function that returns a kernel, or a helper that copies to or from a variable that it is given.

With one runtime, a warning where a library exports the launcher of a kernel that its device link
dropped, and another library has that kernel. The second one's launches then find no code.

A shared function that launches a kernel of its own choosing stays within one runtime, and is no
finding. Nor are symbols that are hidden, protected, bound by `-Bsymbolic` or of different versions.
Libraries that were found in a folder or wheel are not compared if they look like builds of one
library: they have the same name, or mostly the same API and many of the same kernels.
""",
        why="""
A static CUDA runtime knows only its own library's kernels, and keeps the `<<<...>>>` configuration
of a launch to itself. The dynamic linker binds both libraries to the first one's function. The
second library then configures the launch in one runtime and makes it in the other. The launch is
dropped, and the error is left in the runtime that nobody asks.

`nvcc` links the runtime statically by default. CUDA 13 hides launchers, but not helpers.
""",
        before="""
// In a header that two libraries include
template <typename... Args>
void launch(void (*kernel)(Args...), Args... args) { kernel<<<1, 1>>>(args...); }
""",
        after="""
template <typename... Args>
__attribute__((visibility("hidden")))
void launch(void (*kernel)(Args...), Args... args) { kernel<<<1, 1>>>(args...); }
""",
        cannot_see="""
Libraries that were not given. How they are loaded: two that are each opened with `RTLD_LOCAL` do
not interpose. Whether a launch survives because the optimiser happened to inline its launcher. A
helper that is reached only through a pointer or a virtual call.
""",
    ),
)
