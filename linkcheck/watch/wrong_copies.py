"""Reads that a process made of one copy of a variable, after it had written another."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from linkcheck.analysis.private_state import external_variables, uses
from linkcheck.model import names
from linkcheck.model.binary import Binary, Copy, Linkage, Module
from linkcheck.model.device import Access, Space
from linkcheck.model.grouping import group_by
from linkcheck.model.targets import best_image
from linkcheck.watch.recording import Event, Kind, Process

_BY_HOST = {Kind.WRITE: Access.WRITE, Kind.READ: Access.READ, Kind.ADDRESS: Access.UNTRACED}


class Touch(NamedTuple):
    """An event, and what it did to one copy."""

    event: Event
    binary: Binary
    copy: Copy
    access: Access
    updates: bool = False  # It is a kernel whose write builds on the old value.

    @property
    def may_write(self) -> bool:
        return self.access >= Access.UNTRACED

    @property
    def may_read(self) -> bool:
        return self.access is not Access.WRITE


class WrongCopy(NamedTuple):
    symbol: str
    read: Touch
    written: Touch
    is_unwritten: bool  # Nothing in the process wrote the copy that was read. Else it was stale.


class Timeline:
    """What one process did with the variables that have several copies in it."""

    def __init__(self, process: Process, binaries: Mapping[str, Binary]) -> None:
        self.touches: dict[str, list[Touch]] = defaultdict(list)
        events = defaultdict(list)
        for event in process.events:
            events[event.binary, event.module].append(event)
        loaded = [binaries[path] for path in process.binaries if path in binaries]
        self._copies = _duplicated(loaded)
        for symbol, copies in self._copies.items():
            for binary, copy in copies:
                for module in _running(binary, copy):
                    same = events.get((binary.path, module.number), ())
                    self.touches[symbol] += _touches(binary, copy, module, same)

    def wrong_copies(self, is_suspect: Callable[[str, Binary], bool]) -> Iterator[WrongCopy]:
        """Zeros that were read in place of what was written speak for themselves. Otherwise two
        copies may be meant to differ, unless the binary makes the variable suspect."""
        for symbol, touches in self.touches.items():
            suspect = any(is_suspect(symbol, touch.binary) for touch in touches)
            found = _unwritten(symbol, touches, suspect) or (suspect and _stale(symbol, touches))
            if found:
                yield found

    def may_hide_a_fault(self, symbol: str) -> bool:
        """Host code uses a managed variable without a call. And no event tells whether a kernel
        that updated one copy wanted what went to another, or whether a source file that may have
        shared a copy wanted the initial value."""
        copies, touches = self._copies.get(symbol, ()), self.touches.get(symbol, ())
        if any(copy.variable.space is Space.MANAGED for _, copy in copies):
            return True
        written = {touch.copy.module for touch in touches if touch.may_write}
        if len(written) > 1 and any(touch.updates for touch in touches):
            return True
        by_copy = group_by(touches, lambda touch: touch.copy.module)
        return len(by_copy) < len(copies) and any(
            map(_may_want_the_initial_value, by_copy.values())
        )


def _may_want_the_initial_value(of_one_copy: Sequence[Touch]) -> bool:
    """Some read has no write of its own, and so may come from a file that makes none."""
    accesses = [touch for touch in of_one_copy if touch.event.kind is not Kind.ADDRESS]
    writes = sum(touch.event.count for touch in accesses if touch.may_write)
    reads = sum(touch.event.count for touch in accesses if not touch.may_write)
    is_unknown = any(touch.access is Access.UNTRACED for touch in accesses)
    is_initialised = not of_one_copy[0].copy.variable.starts_zero
    return is_initialised and (is_unknown or 0 < writes < reads)


def _duplicated(binaries: Sequence[Binary]) -> Mapping[str, list[tuple[Binary, Copy]]]:
    found: dict[str, list[tuple[Binary, Copy]]] = defaultdict(list)
    for binary in binaries:
        for symbol, copies in binary.private_variables.items():
            found[symbol] += ((binary, copy) for copy in copies if not copy.is_read_only)
        for symbol, copy in external_variables(binary).items():
            found[symbol].append((binary, copy))
    return {symbol: copies for symbol, copies in found.items() if len(copies) > 1}


def _running(binary: Binary, copy: Copy) -> list[Module]:
    """With -rdc, what the runtime loads is the device linker's output."""
    links = [module for module in binary.modules if module.linkage is Linkage.DEVICE_LINKED]
    return [copy.module, *(links if copy.module.linkage is Linkage.RELOCATABLE else ())]


def _touches(
    binary: Binary, copy: Copy, module: Module, events: Sequence[Event]
) -> Iterator[Touch]:
    name = copy.variable.name
    launched = {event.name for event in events if event.kind is Kind.LAUNCH}
    # A device link that has nothing for this GPU leaves the driver to link its inputs.
    holder = module if launched & module.kernels else copy.module
    users = {use.kernel: use for use in uses(Copy(holder, copy.variable), launched)}
    for event in events:
        if event.kind in _BY_HOST and event.name == name:
            yield Touch(event, binary, copy, _BY_HOST[event.kind])
        elif event.kind is Kind.LAUNCH and (use := users.get(event.name)) and use.is_certain:
            image = best_image(holder.images, event.sm)
            if image in use.images and image and image.code:
                access = max(Access.READ, image.code.access(event.name, name))
                updates = access is Access.WRITE and image.code.reads_first(event.name, name)
                yield Touch(event, binary, copy, access, updates)


def _is_same_copy(one: Touch, other: Touch) -> bool:
    return one.copy.module is other.copy.module


def _is_same_declaration(one: Touch, other: Touch) -> bool:
    ours, theirs = one.copy.variable, other.copy.variable
    return (ours.size, ours.space, ours.contents) == (theirs.size, theirs.space, theirs.contents)


def _unwritten(symbol: str, touches: Sequence[Touch], is_suspect: bool) -> WrongCopy | None:
    for read in touches:
        variable = read.copy.variable
        # Host code writes a managed variable with no call that could be seen.
        if read.may_write or not variable.starts_zero or variable.space is Space.MANAGED:
            continue
        if any(touch.may_write and _is_same_copy(touch, read) for touch in touches):
            continue
        for written in touches:
            is_evident = written.access is Access.WRITE and written.binary is read.binary
            if (is_evident or (is_suspect and written.may_write)) and (
                written.event.times[0] < read.event.last_time
                and _is_same_declaration(written, read)
            ):
                return WrongCopy(symbol, read, written, is_unwritten=True)
    return None


def _stale(symbol: str, touches: Sequence[Touch]) -> WrongCopy | None:
    """A write that nothing had read yet, and then a read of another copy."""
    steps = _in_order(touches)
    waiting: Touch | None = None
    for index, touch in enumerate(steps):
        if waiting and touch.may_read and touch.event is not waiting.event:
            if not _is_same_copy(touch, waiting):
                writers = (t for t in touches if t.may_write and _job(t) != _job(touch))
                is_unwritten = not any(_is_same_copy(writer, touch) for writer in writers)
                if is_unwritten or _is_lost(waiting, steps[index:], touches):
                    return WrongCopy(symbol, touch, waiting, is_unwritten)
            waiting = None
        elif touch.may_write:
            waiting = touch
    return None


def _job(touch: Touch) -> tuple[Kind, str, Access]:
    """What the instantiations of a template have in common, if they do the same."""
    return touch.event.kind, names.template_name(touch.event.name), touch.access


def _in_order(touches: Sequence[Touch]) -> list[Touch]:
    """Once for each occurrence, for as long as all were logged."""
    cut_short = [t.event.times[-1] for t in touches if t.event.count > len(t.event.times)]
    timed = sorted(((time, t) for t in touches for time in t.event.times), key=lambda pair: pair[0])
    steps = [(time, touch) for time, touch in timed if time <= min(cut_short, default=time)]
    # Taking an address is no access of its own, if the very next event is a copy through it.
    by_host = {
        (time, t.copy.module) for time, t in timed if t.event.kind in (Kind.WRITE, Kind.READ)
    }
    return [
        touch
        for time, touch in steps
        if not (touch.event.kind is Kind.ADDRESS and (time + 1, touch.copy.module) in by_host)
    ]


def _is_lost(write: Touch, later: Sequence[Touch], touches: Sequence[Touch]) -> bool:
    """Whether it is overwritten, or the process ends, before anything reads it."""
    if following := next((touch for touch in later if _is_same_copy(touch, write)), None):
        return not following.may_read or following.event is write.event
    readers = (touch for touch in touches if touch.may_read and _is_same_copy(touch, write))
    return not any(
        reader.event.last_time > max(write.event.times) for reader in readers if reader is not write
    )
