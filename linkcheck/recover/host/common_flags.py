"""Finds a variable that lets only one of several source files have its set-up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from linkcheck.model.host import CommonFlag, Fillers, Guard
from linkcheck.recover.host.flag_code import FlagCode
from linkcheck.recover.host.once_flags import OnceFlags
from linkcheck.recover.host.thread_variables import is_thread_local


def common_flags(code: FlagCode, fillers: Sequence[Fillers]) -> Iterator[CommonFlag]:
    files = [OnceFlags(code, own) for own in fillers]
    yield from _guarding(code, files)
    yield from _overwritten(code, files)


def has_flag(code: FlagCode, fillers: Fillers) -> bool:
    once = OnceFlags(code, fillers)
    guards = (
        once.guard(_extent(code, address), [function])
        for function in once.leading_to_set_up()
        for address in _suspects(code, function)
    )
    return any(guard and not guard.doubt for guard in guards)


def _extent(code: FlagCode, address: int) -> range:
    if is_thread_local(address):  # Many are switched on and off, so none gets a bool's leniency.
        return range(address, address + 4)
    return range(address, (code.file.symbols.extent(address) or [address])[-1] + 1)


def _guarding(code: FlagCode, files: Sequence[OnceFlags]) -> Iterator[CommonFlag]:
    setters: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, file in enumerate(files):
        for function in file.leading_to_set_up():
            for address in _suspects(code, function):
                setters[address][index].append(function)
    for address, by_file in sorted(setters.items()):
        # One function that guards them all does all the set-up at once.
        if len(by_file) < 2 or len(set[int]().union(*by_file.values())) < 2:
            continue
        name = code.file.symbols.function(address).name
        flag = _extent(code, address)
        guards = {i: guard for i, own in by_file.items() if (guard := files[i].guard(flag, own))}
        if len({guard.function for guard in guards.values()}) > 1:
            yield CommonFlag(name, guards)


def _overwritten(code: FlagCode, files: Sequence[OnceFlags]) -> Iterator[CommonFlag]:
    """All start-up code runs before any other, so only the last file's value is ever seen."""
    setters: dict[int, dict[int, Guard]] = defaultdict(dict)
    values = defaultdict(set)
    for index, file in enumerate(files):
        for function in code.start_up.intersection(file.leading_to_set_up()):
            for address, value in file.kept_by(function):
                setters[address][index] = Guard(function, "start-up")
                values[address].add(value)
    for address, guards in sorted(setters.items()):
        if len({guard.function for guard in guards.values()}) > 1 and len(values[address]) > 1:
            yield CommonFlag(code.file.symbols.function(address).name, guards, is_overwritten=True)


def _suspects(code: FlagCode, function: int) -> set[int]:
    """The variables that the function may set, and that could be a flag."""
    symbols, bounds = code.file.symbols, code.file.function_at(function)
    if bounds is None or function in code.stubs:
        return set()
    # An element of an array of flags has no known address, so naming the array must do.
    named = code.references.mentions.targets_from(bounds)
    found = symbols.inline_variables.intersection(named)
    found.update(*map(code.variables_of_helper, code.references.callees(function) - code.stubs))
    if not code.is_too_large(function):
        trace = code.trace(function)
        stored = {store.address for store in trace.stores}
        written = stored.union(argument for call in trace.calls for argument in call.arguments[:2])
        zeroed = code.file.sections_named(".bss")
        for address in (int(value) for value in written if isinstance(value, int)):
            # An ordinary variable can be a flag too, but most that go to a call are objects.
            is_unknown = not (symbols.function(address).name or is_thread_local(address))
            is_plausible = is_unknown or (address in stored and address in trace.loads)
            is_zeroed = is_thread_local(address) or any(address in section for section in zeroed)
            if (start := (symbols.extent(address) or [address])[0]) in symbols.inline_variables:
                found.add(start)
            elif is_zeroed and is_plausible:
                found.add(address)
    return found
