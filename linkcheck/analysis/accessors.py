"""The kernels and host functions that read or write a private variable, and whose copy they get."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from linkcheck.analysis import per_binary
from linkcheck.analysis.merging import device_links, merged_functions
from linkcheck.analysis.private_state import Use, uses
from linkcheck.model import names
from linkcheck.model.binary import Binary, Copy, Linkage, Module
from linkcheck.model.device import Access, Image, Space
from linkcheck.model.host import HostAccess

# A trace follows one kernel through one image.
# With more to do than these, one instantiation is traced for each template at first.
_MAX_TRACES, _MAX_TRACES_IF_SUSPECT = 8, 64
_MAX_SEARCHED = 200  # Then the others, where a copy still has no writer.
_MAX_SEARCHED_IF_MERGED = 1000  # And in every image, while none has and merging splits the users.

_FROM_HOST = {
    HostAccess.READ: Access.READ,
    HostAccess.UNTRACED: Access.UNTRACED,
    HostAccess.WRITE: Access.WRITE,
}

# The modules whose copy an access may reach. With several, the runtime or the device linker picks
# one, and picks the same for everything that is merged over those modules.
Place = frozenset[Module]


@dataclass(frozen=True, eq=False)
class Accessor:
    """A kernel or a host function, and one thing that it does with the variable."""

    copy: Copy
    place: Place
    address: int | None  # Of the host function or the launcher, if there is one.
    access: Access = Access.READ
    use: Use | None = None  # None for host code.
    through: str = ""  # The kernel, or the merged device function that it calls.
    only_fetches: bool = False  # Host code that downloads a pointer, for other code to use.

    @property
    def kernel(self) -> str | None:
        return self.use.kernel if self.use else None

    @property
    def handle(self) -> int | None:
        """The launcher or shadow by which the runtime knows it."""
        shadow = None if self.kernel else self.copy.shadow
        return shadow.address if shadow else self.address

    @property
    def is_merged(self) -> bool:
        return len(self.place) > 1

    @property
    def may_write(self) -> bool:
        return self.access >= Access.UNTRACED

    @property
    def may_read(self) -> bool:
        """Only the strongest access is known, so a kernel that reads and writes is a writer."""
        return self.access is not Access.WRITE

    @property
    def updates(self) -> bool:
        """Whether it is a kernel whose write builds on the old value. Costly."""
        if not (self.use and self.access is Access.WRITE and (code := _newest(self.use).code)):
            return False
        return code.reads_first(self.use.kernel, self.use.copy.variable.name)

    @property
    def may_be_uncalled(self) -> bool:
        """Whether it is a kernel that may only hold, and never call, the function that uses it."""
        if not (use := self.use):
            return False
        codes = (image.code for image in use.images)
        name = use.copy.variable.name
        return all(code and not code.surely_reaches(use.kernel, name) for code in codes)


class Accessors(NamedTuple):
    found: Sequence[Accessor]
    untraced: int = 0  # How many kernels may hide the only store, where one would matter.


def accessors(binary: Binary, symbol: str) -> Accessors:
    """The accessors of all the binary's copies of the variable that has this stable name."""
    known = _cache(binary)
    if symbol not in known:
        copies = [copy for copy in binary.private_variables[symbol] if not copy.is_read_only]
        on_host = [*_on_host(binary, copies), *_through_pointers(binary, copies)]
        known[symbol] = _traced(on_host, list(_on_device(binary, copies)))
    return known[symbol]


def may_be_written(binary: Binary, symbol: str) -> bool:
    copies = binary.private_variables[symbol]
    # One byte may be an empty object, such as `thrust::device`, whose address is all it has.
    is_tiny = all(copy.variable.size <= 1 for copy in copies)
    if all(copy.variable.space is Space.CONSTANT for copy in copies):
        # Only the host can write constant memory, and resolving indexed loads is costly.
        found, untraced = Accessors(list(_on_host(binary, copies)))
    else:
        found, untraced = accessors(binary, symbol)
    least = Access.WRITE if is_tiny else Access.UNTRACED
    return bool(untraced) or any(accessor.access >= least for accessor in found)


@per_binary
def _cache(_: Binary) -> dict[str, Accessors]:
    return {}


def _on_host(binary: Binary, copies: Sequence[Copy]) -> Iterator[Accessor]:
    sharers = defaultdict(list)  # The linker can merge shadows too.
    for copy in copies:
        if copy.shadow:
            sharers[copy.shadow].append(copy)
    for shadow, same in sharers.items():
        place = frozenset(copy.module for copy in same)
        for use in sorted(binary.host.accessors(shadow)) if binary.host else ():
            yield Accessor(same[0], place, use.function, _FROM_HOST[use.access])


def _through_pointers(binary: Binary, copies: Sequence[Copy]) -> Iterator[Accessor]:
    """Host code that fetches a pointer to the copy, or to a device function that uses it."""
    for copy in copies:
        access = Access.READ if copy.variable.space is Space.CONSTANT else Access.UNTRACED
        codes = (image.code for image in copy.module.images if image.code)
        holders = {holder for code in codes for holder in code.holders(copy.variable.name)}
        for shadow in filter(None, map(copy.module.registration.shadows.get, sorted(holders))):
            for use in sorted(binary.host.accessors(shadow)) if binary.host else ():
                if use.access is not HostAccess.WRITE:
                    yield Accessor(
                        copy, frozenset([copy.module]), use.function, access, only_fetches=True
                    )


def _on_device(binary: Binary, copies: Sequence[Copy]) -> Iterator[Accessor]:
    """Of a merged kernel, the first module's copy stands for all."""
    seen, covered = set(), set[tuple[str, Module]]()

    # Modules with the same architectures have the same rivals, however many there are.
    samples = {copy.module.architectures: copy.module for copy in copies}
    registrants: dict[int | None, list[Module]] = defaultdict(list)
    for copy in copies:
        for launcher in copy.module.launcher_addresses:
            registrants[launcher].append(copy.module)

    @cache
    def competing(sample: Module, launcher: int | None) -> Place:
        return frozenset(filter(sample.shares_a_gpu_with, registrants[launcher]))

    def rivals(module: Module, launcher: int | None) -> Place:
        """By address, since code folding can give kernels of different names one launcher."""
        place = competing(samples[module.architectures], launcher)
        return place if module in place else place | {module}

    for copy in copies:
        module, functions = copy.module, merged_functions(binary)[copy.module]
        for use in uses(copy):
            address = _launcher(module, use.kernel)
            for through in sorted(_entry_points(use, frozenset(functions))):
                place = functions.get(through) or rivals(module, address)
                key = names.stable_name(use.kernel), address, names.stable_name(through), place
                if device_links(binary):
                    covered.update((use.kernel, member) for member in place)
                if key not in seen:
                    seen.add(key)
                    yield Accessor(copy, place, address, use=use, through=through)

    # With -rdc a kernel can also call an ordinary device function of another source file.
    for copy in copies:
        if copy.module.linkage is Linkage.RELOCATABLE:
            linked = _in_device_link(binary, copy)
            yield from (a for a in linked if (a.through, copy.module) not in covered)


def _in_device_link(binary: Binary, copy: Copy) -> Iterator[Accessor]:
    place = frozenset([copy.module])
    for link in device_links(binary):
        for use in uses(Copy(link, copy.variable)):
            owners = binary.kernels.get(names.stable_name(use.kernel), ())
            address = next((_launcher(m, k) for m, k in owners if k == use.kernel), None)
            yield Accessor(copy, place, address, use=use, through=use.kernel)


def _launcher(module: Module, kernel: str) -> int | None:
    launcher = module.registration.launchers.get(kernel)
    return launcher and launcher.address


def _entry_points(use: Use, functions: frozenset[str]) -> set[str]:
    if not functions:
        return {use.kernel}
    codes = (image.code for image in use.images if image.code)
    name = use.copy.variable.name
    return {entry for code in codes for entry in code.entry_points(use.kernel, name, functions)}


def _traced(on_host: list[Accessor], kernels: list[Accessor]) -> Accessors:
    """Finds what each kernel does to the variable."""
    every = [accessor.use for accessor in kernels if accessor.use]
    is_blank = any(use.copy.variable.starts_zero for use in every)
    # An initialised variable that only unmerged kernels use is nearly always a table.
    is_table = not (is_blank or on_host or any(accessor.is_merged for accessor in kernels))
    is_suspect = not is_table and len({accessor.place for accessor in (*on_host, *kernels)}) > 1
    is_few, untraced = _cost(every) <= (_MAX_TRACES_IF_SUSPECT if is_suspect else _MAX_TRACES), 0
    found = _trace(every) if is_few else _sample(every)

    def written() -> set[Place]:
        by_kernels = (a.place for a in kernels if a.use and found[a.use] is Access.WRITE)
        return {*by_kernels, *(a.place for a in on_host if a.access is Access.WRITE)}

    # A sample that only reads says nothing of the others, which may be given another functor. A
    # table with an initial value that nothing is seen to write is not worth the search.
    if not is_few and (written() or is_blank):
        fed = written()
        rest = [
            a.use for a in kernels if a.use and a.place not in fed and found[a.use] is Access.READ
        ]
        is_affordable = _cost(rest, images=1) <= _MAX_SEARCHED
        found |= {use: _in_newest(use) if is_affordable else Access.UNTRACED for use in rest}
    if not is_few and not written():
        contested = _contested([*on_host, *kernels])
        split = [a.use for a in kernels if a.use and a.place in contested]
        if _cost(split) <= _MAX_SEARCHED_IF_MERGED:
            found |= _trace(split)
        else:
            untraced = len(split)
    traced = (replace(a, access=found[a.use]) for a in kernels if a.use)
    return Accessors([*on_host, *traced], untraced)


def _contested(every: Sequence[Accessor]) -> set[Place]:
    """The places that have a module in common with another."""
    places = defaultdict(list)
    for place in {accessor.place for accessor in every}:
        for module in place:
            places[module].append(place)
    return {place for same in places.values() if len(same) > 1 for place in same}


def _cost(every: Sequence[Use], images: int | None = None) -> int:
    """In traces. A kernel can only read constant memory, so that needs none."""
    writable = (use for use in every if use.copy.variable.space is not Space.CONSTANT)
    return sum(len(use.images[:images]) for use in writable)


def _trace(every: Sequence[Use]) -> dict[Use, Access]:
    """An image at a time, because each has to be read again."""
    by_image, found = defaultdict(list), dict.fromkeys(every, Access.READ)
    for use in every:
        for image in use.images:
            by_image[image].append(use)
    for image, same in by_image.items():
        for use in same:
            found[use] = max(found[use], _access(use, image))
    return found


def _sample(every: Sequence[Use]) -> dict[Use, Access]:
    samples: Mapping[str, Use] = {names.template_name(use.kernel): use for use in every}
    accesses = {template: _in_newest(use) for template, use in samples.items()}
    return {use: accesses[names.template_name(use.kernel)] for use in every}


def _in_newest(use: Use) -> Access:
    return _access(use, _newest(use))


def _newest(use: Use) -> Image:
    """The newest cubin stands for all of a module's images."""
    return max(use.images, key=lambda image: (not image.architecture.is_ptx, image.architecture))


def _access(use: Use, image: Image) -> Access:
    if image.code is None or use.copy.variable.space is Space.CONSTANT:
        return Access.READ
    return max(Access.READ, image.code.access(use.kernel, use.copy.variable.name))
