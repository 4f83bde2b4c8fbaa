from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from linkcheck.analysis.device_state import linked_fillers
from linkcheck.analysis.evidence import bare_name, function_label
from linkcheck.analysis.fillers import filling_kernels
from linkcheck.analysis.libraries import Library, Pair, libraries, no_call_graph, pairs
from linkcheck.analysis.once_flag_files import flags_across_files, undecided
from linkcheck.analysis.private_state import external_variables, host_access
from linkcheck.model import names
from linkcheck.model.coverage import Gap
from linkcheck.model.device import Space
from linkcheck.model.findings import Evidence, Finding, Severity
from linkcheck.model.host import Binding, Fillers, Guard, HostAccess
from linkcheck.model.rule import Context, Explanation, Rule
from linkcheck.model.symptoms import Symptom
from linkcheck.model.wording import count, some

_MAX_SIGNATURE = 60  # Characters of arguments and parameters that are worth showing.


class _Sharing(NamedTuple):
    pair: Pair
    flag: str

    @property
    def is_unique(self) -> bool:
        exports = (library.host.symbols.exports for library in (self.pair.first, self.pair.second))
        return all(own[self.flag].binding is Binding.UNIQUE for own in exports)

    @property
    def is_certain(self) -> bool:
        """Whether they have one flag whenever both are loaded. Else it depends on how."""
        return self.is_unique or self.pair.is_dependency or self.pair.common_user is not None


def check(context: Context) -> Iterator[Finding | Gap]:
    for binary in context.binaries:
        yield from flags_across_files(binary, RULE.name)

    every = libraries(context)
    shared = [sharing for pair in pairs(every) for sharing in _common_variables(pair)]
    candidates = defaultdict(set)
    for pair, flag in shared:
        candidates[pair.first].add(flag)
        candidates[pair.second].add(flag)
    yield from (no_call_graph(c.binary, RULE.name) for c in candidates if c.host.calls is None)
    guards = {c: c.host.guards(flags, _fillers(c, candidates)) for c, flags in candidates.items()}

    # By the flag's name in the source, which all its instantiations have.
    found: dict[str, list[_Sharing]] = defaultdict(list)
    gaps: dict[str, Gap] = {}
    for sharing in shared:
        pair, flag = sharing
        both = {library: guards[library].get(flag) for library in (pair.first, pair.second)}
        if None in both.values() or _runs_in_one_library(pair, flag, guards[pair.second][flag]):
            continue
        if doubtful := [(library, g) for library, g in both.items() if g and g.doubt]:
            library, guard = doubtful[0]
            gaps.setdefault(bare_name(flag), undecided(library.binary, RULE.name, flag, guard))
        else:
            found[bare_name(flag)].append(sharing)
    for name, sharings in found.items():
        yield _finding(name, [s for s in sharings if s.is_certain] or sharings, every, guards)
    yield from (gap for name, gap in gaps.items() if name not in found)


def _common_variables(pair: Pair) -> Iterator[_Sharing]:
    if not (pair.first.binary.modules and pair.second.binary.modules):
        return
    ours, theirs = pair.first.host.symbols.exports, pair.second.host.symbols.exports
    common = (name for name in pair.common_symbols() if ours[name].is_writable)
    # From CUDA 13 a stub keeps its kernel's handle, which the rules about launchers judge.
    common = (name for name in common if "__device_stub_" not in name)
    sharings = [_Sharing(pair, name) for name in common if theirs[name].is_preemptible]
    is_kept_apart = bool(sharings) and pair.is_kept_apart
    yield from (sharing for sharing in sharings if sharing.is_certain or not is_kept_apart)


def _fillers(library: Library, others: Iterable[Library]) -> Fillers:
    """Uploads are known by their calls, but the host writes a managed variable without one."""
    binary, external = library.binary, external_variables(library.binary)
    mutable = [
        [c for c in same if not c.is_read_only] for same in binary.private_variables.values()
    ]
    every = [fillers for copies in mutable for fillers in filling_kernels(binary, copies).values()]
    elsewhere = {name for o in others if o is not library for name in external_variables(o.binary)}
    every += (linked_fillers(binary, external[n].variable) for n in elsewhere & external.keys())
    every += (
        Fillers(frozenset([copy.shadow.address]))
        for copy in chain(*mutable, external.values())
        if copy.shadow and copy.variable.space is Space.MANAGED
        if host_access(binary, copy) is HostAccess.WRITE
    )
    return Fillers(
        sure=frozenset().union(*(fillers.sure for fillers in every)),
        possible=frozenset().union(*(fillers.possible for fillers in every)),
    )


def _runs_in_one_library(pair: Pair, flag: str, guard: Guard) -> bool:
    """Where symbols are looked up together, a function that both sets up and launches its kernel
    is replaced as a whole, along with its flag."""
    ours, theirs = pair.first.host.symbols, pair.second.host.symbols
    calls = pair.second.host.calls
    address = theirs.exports[flag].address
    is_together = pair.is_dependency or pair.common_user
    if not (is_together and calls) or calls.users([address])[address] != {guard.function}:
        return False
    name = calls.function(guard.function).name or ""
    is_replaced = (
        name in ours.exports and name in theirs.exports and theirs.exports[name].is_preemptible
    )
    launching = calls.launching(pair.second.launchers).values()
    return (
        is_replaced
        and all(users == {guard.function} for users in launching if guard.function in users)
        and any(guard.function in users for users in launching)
    )


def _finding(
    name: str,
    sharings: Sequence[_Sharing],
    every: Sequence[Library],
    guards: Mapping[Library, Mapping[str, Guard]],
) -> Finding:
    sharers = {library for pair, _ in sharings for library in (pair.first, pair.second)}
    *others, library = (each for each in every if each in sharers)
    flags, first = sorted({flag for _, flag in sharings}), sharings[0]
    guard = guards[library][min(guards[library].keys() & flags)]
    subject = names.demangle(flags[0])
    if len(flags) > 1 or len(subject) > len(name) + _MAX_SIGNATURE:
        subject = name
    if first.is_unique:
        detail = "GNU-unique: one for the whole process"
    elif user := first.pair.common_user:
        detail = f"exported by each, and {user.name} needs both"
    else:
        detail = "exported by each"
    calls = library.host.calls
    function = function_label(calls.function(guard.function)) if calls else "a function"
    condition = "" if first.is_certain else "in a program that links both, "
    return Finding(
        rule=RULE.name,
        severity=Severity.WARNING if first.is_certain else Severity.NOTE,
        message=f"{condition}the library skips its CUDA set-up once {some(o.name for o in others)}"
        f" has run, and then fails or computes wrong values: they share the flag `{name}`",
        path=library.binary.path,
        identity=(flags[0],),
        evidence=(
            Evidence(
                subject,
                detail if len(flags) == 1 else f"{count(len(flags), 'symbol')}, {detail}",
                tuple(flags),
            ),
            Evidence(
                f"it guards {guard.action}", f"in {function}, which acts on one library's copy"
            ),
        ),
        fix="make the function that holds the flag `static` or hidden, or do the set-up every time",
    )


RULE = Rule(
    name="shared-once-flag",
    summary='Libraries or source files share an "already done" flag for set-up that each needs.',
    check=check,
    can_cause=(Symptom.INVALID_ARGUMENT, Symptom.WRONG_VALUES),
    explanation=Explanation(
        finds="""
A GNU-unique variable that two of the libraries given both define, and that decides in each whether
set-up is done: `cudaFuncSetAttribute` or its kin, an upload to a device variable, or the launch of
a kernel that fills one. The flag may be a `bool`, a size, an array with an element for each device,
a count of users, a set, a field of a singleton, a `std::once_flag`, or the guard of a static
initialiser. Symbol versions do not keep such variables apart. One warning for each flag, whatever
its instantiations.

Any other exported variable, such as the weak one that clang or `-fno-gnu-unique` makes, is shared
only where symbols are looked up together. It is a warning if one library needs the other, or if a
file that is given needs both. Otherwise it is a note, except for a Python extension module.

Within one library or executable, the same for a flag that guards the filling of a private variable
in several files, as when an `inline` function that does both is inlined into each. Keeping the
variable's address counts too, and so does keeping a graph, kernel or function that uses it. So
does a variable in which each file's start-up code keeps one of those, since only the last stays.

A count of calls, a lock, a record of failure or a cache of device properties is no finding.
""",
        why="""
GCC makes a `static` variable of an inline or template function GNU-unique, and the dynamic linker
keeps one of those in the process, even for libraries opened with `RTLD_LOCAL` as Python opens its
extensions. Each library still has its own kernel. The first to run sets the flag, the second skips
the set-up, and its launch fails with "invalid argument" or reads a variable that was never filled.
""",
        before="""
template <int Bytes>
void launch_staged() {
  static bool limit_raised = false;
  if (!limit_raised) {
    cudaFuncSetAttribute(staged<Bytes>, cudaFuncAttributeMaxDynamicSharedMemorySize, Bytes);
    limit_raised = true;
  }
  staged<Bytes><<<1, 1, Bytes>>>();
}
""",
        after="""
template <int Bytes>
static void launch_staged() { ... }
""",
        cannot_see="""
Libraries that were not given, and whether those given are ever loaded together. A flag on the heap,
or a key that each file's start-up code overwrites in a map. Set-up through the driver API, or that
also launches a kernel which fills no private variable. A bit that is set by an atomic
compare-and-swap. A write through an address that is looked up before the flag is tested.
The filling of a variable that more than 8 kernels use and all write. A kept reader of a copy that
has more than 16 users. A `thread_local` flag between libraries, on aarch64, in objects and
archives, or with `-ftls-model=initial-exec` or `-mtls-dialect=gnu2`. On aarch64, and in some
unoptimised code, a test that also sets the flag, as in `users++ == 0`.

These are gaps in coverage: a flag that is `thread_local` or whose symbol was stripped, one in a
function of more than 64 KiB or more than 5 calls from the set-up, and one that guards a kernel
whose stores were not traced.
""",
    ),
)
