"""Where the writes and the reads of a private variable miss each other.

`merged-launcher`, `merged-helper`, `interposed-helper` and `unwritten-copy` share this one
judgement. Each reports the variables of one `Cause`. There are three kinds of conflict:

    split           One source file writes one place and uses another.
    shared          One source file only reads, or only writes, a place that others complete.
    never written   The whole program reads one place, and writes only others.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import permutations, product
from typing import NamedTuple

from linkcheck.analysis import per_binary
from linkcheck.analysis.accessors import Place, may_be_written
from linkcheck.analysis.merging import device_links
from linkcheck.analysis.private_state import duplicated_state
from linkcheck.analysis.routes import Intent, Route, routes
from linkcheck.analysis.sides import (
    Risk,
    Side,
    is_by_kernel,
    is_read,
    is_through_merged_helper,
    is_write,
    job,
    sides,
)
from linkcheck.model.binary import Binary, Copy, Linkage
from linkcheck.model.device import Space
from linkcheck.model.findings import Severity
from linkcheck.model.grouping import group_by
from linkcheck.model.host import Fillers

_COUNTER_BYTES = 8
_SEVERITIES = {Risk.CERTAIN: Severity.ERROR, Risk.LIKELY: Severity.WARNING}


class Cause(Enum):
    LAUNCHER = auto()  # A merged kernel or device function.
    HELPER = auto()  # A merged host function.
    OTHER_LIBRARY = auto()  # Either of those, merged by the dynamic linker.
    SEPARATE_COPIES = auto()  # Nothing is merged.


class Conflict(NamedTuple):
    """What `written` writes is meant for `read`."""

    written: Side
    read: Side
    risk: Risk

    @property
    def routes(self) -> list[Route]:
        return [*self.written.routes, *self.read.routes]

    def at_most(self, risk: Risk) -> "Conflict":
        return self._replace(risk=min(self.risk, risk))


@dataclass(frozen=True)
class Verdict:
    symbol: str
    conflicts: Sequence[Conflict]  # The worst first.
    cause: Cause

    @property
    def risk(self) -> Risk:
        return self.conflicts[0].risk

    @property
    def severity(self) -> Severity:
        return _SEVERITIES.get(self.risk, Severity.NOTE)

    @cached_property
    def routes(self) -> list[Route]:
        every = {id(side): side for c in self.conflicts for side in (c.written, c.read)}
        return list(dict.fromkeys(route for side in every.values() for route in side.routes))

    @cached_property
    def through_merged_helpers(self) -> list[Route]:
        return list(filter(is_through_merged_helper, self.routes))


@per_binary
def verdicts(binary: Binary) -> list[Verdict]:
    """For each private variable whose copies may get mixed up."""
    found = (
        judge(symbol, (_unless_set_up(binary, c) for c in conflicts(symbol, binary)))
        for symbol, _ in duplicated_state(binary)
    )
    return [verdict for verdict in found if verdict]


def conflicts(symbol: str, *libraries: Binary) -> list[Conflict]:
    """`libraries` are in the order in which the dynamic linker searches them."""
    if not any(may_be_written(binary, symbol) for binary in libraries):
        return []
    every = routes(symbol, *libraries)
    whole = sides(every)
    exposed = {copy.module for binary in libraries for copy in _exposed_copies(binary, symbol)}
    in_sight = [side for side in whole.values() if exposed.isdisjoint(side.place)]
    found = [_never_written(*pair) for pair in permutations(in_sight, 2)]
    found += _doubts([route for side in in_sight for route in side.routes])
    for same in group_by(every, lambda route: route.file).values():
        found += _splits(same, whole)
        found += (_shared(side, whole[place]) for place, side in sides(same).items())
        found += _overwritten(same, whole)
        # Code that perhaps never runs must not excuse the rest.
        if len(running := [route for route in same if route.is_certain]) < len(same):
            found += (conflict.at_most(Risk.LIKELY) for conflict in _splits(running, whole))
            found += (conflict.at_most(Risk.UNKNOWN) for conflict in _overwritten(running, whole))
    return list(filter(None, found))


def judge(symbol: str, found: Iterable[Conflict]) -> Verdict | None:
    """An error is left only if no choice among the merged copies would bring the sides together,
    and a reader is known to reach its code for the variable."""
    every = sorted(found, key=lambda conflict: -conflict.risk)
    if not every:
        return None
    certain = [conflict for conflict in every if conflict.risk is Risk.CERTAIN]
    readers = (r.accessor for conflict in certain for r in conflict.read.routes if is_read(r))
    if _can_all_meet(certain) or all(reader.may_be_uncalled for reader in readers):
        every = [conflict.at_most(Risk.LIKELY) for conflict in every]
    serious = [c for c in every if c.risk >= min(every[0].risk, Risk.LIKELY)]
    involved = [side for conflict in serious for side in (conflict.written, conflict.read)]
    if any(len(side.place) > 1 for side in involved):
        return Verdict(symbol, serious, Cause.LAUNCHER)
    has_helper = any(side.has_merged_helper for side in involved)
    return Verdict(symbol, serious, Cause.HELPER if has_helper else Cause.SEPARATE_COPIES)


def _unless_set_up(binary: Binary, conflict: Conflict) -> Conflict:
    """Before CUDA 13, a merged kernel prefers a module that is already loaded. So it finds what the
    first file to run has set up, and that may be all that the others would write."""
    written, read, risk = conflict
    if risk is Risk.CERTAIN and len(written.place) == 1 and written.place < _candidates(read.place):
        handles = frozenset(r.accessor.handle or 0 for r in written.routes if is_write(r))
        if binary.host and binary.host.runs_once(Fillers(handles)):
            return conflict.at_most(Risk.LIKELY)
    return conflict


def _splits(of_one_file: Sequence[Route], whole: Mapping[Place, Side]) -> Iterator[Conflict]:
    for written, read in permutations(sides(of_one_file).values(), 2):
        if written.may_write and not _is_harmless_split(written, read):
            yield Conflict(written, read, _split_risk(written, read, whole[read.place]))
        elif _is_excused_by_an_untraced_address(written, read):
            yield Conflict(written, read, Risk.UNKNOWN)


def _is_harmless_split(written: Side, read: Side) -> bool:
    """Each of these works on any two copies:

    - the same kernels run on both, as on scratch memory;
    - each side writes and reads by itself, and no helper relies on another;
    - the file calls an ordinary function of another, and its own copy lacks nothing.
    """
    if written.jobs == read.jobs:
        return True
    weaker, stronger = sorted([written.intent, read.intent])
    if weaker >= Intent.LIKELY:
        return _needs_no_other_code(written) and _needs_no_other_code(read)
    is_apart = weaker is Intent.UNKNOWN and any(
        _miss_each_other(*pair) for pair in permutations([written, read])
    )
    lacks_nothing = (
        written.is_self_contained or read.is_self_contained or (read.writes and not is_apart)
    )
    return stronger < Intent.LIKELY or lacks_nothing or not written.has_declaration_of(read)


def _is_excused_by_an_untraced_address(written: Side, read: Side) -> bool:
    """The file is seen to write one copy and not to read it, and not to write the one it reads."""
    is_uploaded = written.may_write and not (written.has_kernels or read.may_write)
    is_one_way = (written.writes or is_uploaded) and not (written.reads or read.writes)
    return is_one_way and written.jobs != read.jobs and written.has_declaration_of(read)


def _needs_no_other_code(side: Side) -> bool:
    if len(side.place) > 1:
        return False  # Each launch of a merged kernel may rely on the code around it.
    if side.intent < Intent.SURE:
        return side.is_self_contained
    by_helper = group_by(side.routes, lambda route: route.helper).values()
    return all(Side(same).is_self_contained for same in by_helper)


def _split_risk(written: Side, read: Side, whole: Side) -> Risk:
    """It is certain if the file surely writes one copy, and surely reads one that it does not."""
    # A kernel that passes the address on must be the reader, if the write has no other.
    must_be_the_reader = not (read.writes or read.host_may_write or written.may_read)
    # Zeros that nothing ever writes are wrong, whatever kind of function did the writing.
    stays_zero = read.starts_as_zeros and not whole.may_write
    is_written = written.surely(is_write, Intent.ORDINARY if stays_zero else Intent.SURE)
    # A reader that only other files call may be meant for what they write.
    is_another_s = written.is_self_contained and all(r.is_for_others for r in read.routes)
    if (
        (must_be_the_reader or not read.may_write)
        and is_written
        and not is_another_s
        and read.surely(is_read, Intent.SURE)
    ):
        return Risk.CERTAIN
    return min(written.write_risk, Risk.LIKELY)


def _shared(side: Side, whole: Side) -> Conflict | None:
    """One source file's routes to a place through merged code, against all that end there."""
    is_merged = side.has_merged_helper or len(side.place) > 1
    if not (whole.may_write and is_merged and side.intent >= Intent.LIKELY):
        return None
    lacking = whole.jobs - side.jobs
    others = Side([route for route in whole.routes if job(route) in lacking] if lacking else [])
    is_partial = bool(others.routes) and not side.is_self_contained
    # A helper finds the other half only by link order. Kernels that are merged alike always do,
    # which is wrong only for a file that expects the initial value.
    if is_partial and (side.has_merged_helper or not side.starts_as_zeros):
        for written, read in ((side, others), (others, side)):
            if written.may_write and read.may_read:
                return Conflict(written, read, min(written.write_risk, Risk.LIKELY))
    is_noteworthy = side.intent is Intent.SURE and whole.write_risk >= Risk.LIKELY
    return Conflict(side, side, Risk.NONE_TODAY) if is_noteworthy else None


def _overwritten(of_one_file: Sequence[Route], whole: Mapping[Place, Side]) -> Iterator[Conflict]:
    """The linker may keep one file's inline writer though only other files call it."""
    unasked = sides(route for route in of_one_file if not route.is_for_others)
    return filter(None, (_lost_initial_value(s, whole[place]) for place, s in unasked.items()))


def _lost_initial_value(side: Side, whole: Side) -> Conflict | None:
    """One source file only reads an initial value, which merged code lets another overwrite. It is
    unknown if a function may not have been inline, or an address was not followed."""
    if side.writes or side.starts_as_zeros or side.is_self_contained or not whole.may_write:
        return None
    if side.intent < Intent.LIKELY and not side.has_merged_helper:
        return None
    file, is_merged = side.routes[0].file, len(side.place) > 1
    others = [r for r in whole.routes if r.file is not file and job(r) not in side.jobs]
    sure = [r for r in others if is_write(r) and (is_merged or r.intent >= Intent.LIKELY)]
    if sure and side.surely(is_read, Intent.LIKELY) and not side.may_write:
        return Conflict(Side(sure), side, Risk.LIKELY)
    # Kernels often pass on the address of a table, so that is no sign of a write where other
    # kernels read it. Where the host downloads it, it is no table.
    possible = [
        route
        for route in others
        if route.accessor.may_write and (is_merged or route.intent >= Intent.UNKNOWN)
        if is_write(route) or not (is_by_kernel(route) and side.has_kernels)
    ]
    return Conflict(Side(possible), side, Risk.UNKNOWN) if possible else None


def _never_written(written: Side, read: Side) -> Conflict | None:
    """Both sides are the whole program's."""
    if not (written.may_write and written.has_declaration_of(read)):
        return None
    if read.writes:
        return Conflict(written, read, Risk.LIKELY) if _miss_each_other(written, read) else None
    # The host may well download an initialised table only to learn its values.
    may_change = read.starts_as_zeros or (written.writes and read.place < written.place)
    if not (read.surely(is_by_kernel) or (may_change and read.surely(is_read))):
        return None
    has_no_reader = written.writes and not written.may_read
    if read.may_write:  # Something takes its address, and may do either.
        is_complete = read.is_self_contained and not (has_no_reader or _lacks_a_half(written, read))
        if written.jobs == read.jobs or is_complete:
            return None
        risk = Risk.LIKELY if has_no_reader and not read.is_self_contained else Risk.UNKNOWN
        return Conflict(written, read, risk) if has_no_reader or read.starts_as_zeros else None
    if (
        has_no_reader
        and written.surely(is_write)
        and read.starts_as_zeros
        and read.surely(is_by_kernel)
    ):
        return Conflict(written, read, Risk.CERTAIN)
    may_get_the_upload = written.host_may_write and written.place <= read.place
    is_likely = written.writes or read.starts_as_zeros or may_get_the_upload
    return Conflict(written, read, Risk.LIKELY) if is_likely else None


def _lacks_a_half(written: Side, read: Side) -> bool:
    """Apart from the untraced code that both have, one only reads and the other may only write."""
    untraced = {job(route) for route in read.routes if route.accessor.may_write}
    return read.reads and not written.reads and untraced < written.jobs


def _doubts(every: Sequence[Route]) -> Iterator[Conflict]:
    """Among the routes that surely run. A writer that nothing is seen to call excuses nothing."""
    running = [route for route in every if route.is_certain]
    called = sides(running).values()
    if len(running) < len(every):
        unwritten = (_never_written(*pair) for pair in permutations(called, 2))
        yield from (conflict.at_most(Risk.UNKNOWN) for conflict in filter(None, unwritten))
    for merged, other in product([side for side in called if len(side.place) > 1], called):
        yield from filter(None, (_overlap(merged, other), _overlap(other, merged)))


def _overlap(written: Side, read: Side) -> Conflict | None:
    """Merged code may or may not get the copy of other code that does something else with it."""
    is_apart = written.jobs == read.jobs or (written.is_self_contained and read.is_self_contained)
    if (
        is_apart
        or written.place.isdisjoint(read.place)
        or not (written.may_write and read.may_read)
    ):
        return None
    return Conflict(written, read, Risk.UNKNOWN)


def _miss_each_other(written: Side, read: Side) -> bool:
    """Both copies are written, and yet one lacks what the other has:

    - kernels count, or raise a flag, in one, and the host fetches the other;
    - one is seeded or reset, and kernels only update the other.
    """
    if _is_fetched_apart(written, read):
        return True
    if _is_fetched_apart(read, written) or not (written.writes and read.writes):
        return False
    if read.host_may_write or not read.surely(is_write):
        return False
    is_in_vain = not (written.may_read or written.updates)
    # A file that counts by itself may well be content to start at zero.
    is_a_counter = written.updates and read.variable.size <= _COUNTER_BYTES
    lacks_a_start = is_in_vain or (read.is_left_to_kernels and not is_a_counter)
    return lacks_a_start and written.sets and not read.sets


def _is_fetched_apart(written: Side, read: Side) -> bool:
    return written.is_left_to_kernels and read.is_downloaded


def _exposed_copies(binary: Binary, symbol: str) -> Iterator[Copy]:
    """Those that other files' kernels may come to write, in a device link that is still to come."""
    for copy in () if device_links(binary) else binary.private_variables[symbol]:
        codes = (image.code for image in copy.module.images if image.code)
        is_open = copy.module.linkage is Linkage.RELOCATABLE
        is_writable = copy.variable.space is not Space.CONSTANT
        if is_open and is_writable and any(code.is_exposed(copy.variable.name) for code in codes):
            yield copy


def _can_all_meet(every: Sequence[Conflict]) -> bool:
    """Places that must be the same copy need a module in common."""
    joined: dict[Place, set[Place]] = {}
    for written, read, _ in every:
        one, other = (joined.setdefault(side.place, {side.place}) for side in (written, read))
        if one is not other:
            one |= other
            joined |= dict.fromkeys(other, one)
    return all(frozenset.intersection(*map(_candidates, places)) for places in joined.values())


def _candidates(place: Place) -> Place:
    """The CUDA 13 runtime runs the copy that was registered first. Earlier ones run any."""
    first = min(place, key=lambda module: module.number)
    is_recent = any(image.toolkit and image.toolkit.major >= 13 for image in first.images)
    return frozenset([first]) if is_recent and first.linkage is Linkage.WHOLE_PROGRAM else place
