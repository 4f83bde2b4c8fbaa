"""A shared library or executable: joins its device code to what its host code registers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from linkcheck.formats.elf import Elf
from linkcheck.formats.host_file import HostFile
from linkcheck.model import names
from linkcheck.model.binary import Binary, BinaryKind, InUse, Linkage, Module
from linkcheck.model.coverage import Gap
from linkcheck.model.device import Image, Space
from linkcheck.model.wording import count, some
from linkcheck.recover.device.digests import Repeated
from linkcheck.recover.device.images import ImageReader
from linkcheck.recover.device_lto import without_ir
from linkcheck.recover.embedded import with_embedded_code
from linkcheck.recover.host.code import LinkedCode
from linkcheck.recover.host.registrations import Registered
from linkcheck.recover.wrappers import Wrapper, find_wrappers, is_listed_in_a_table, stray_bytes

NO_DEVICE_CODE = "it has no CUDA device code"
LOADS_ITS_CODE = "it has device code but no module that registers it; it loads the code itself"
EMPTY_MODULES = (
    "was compiled as CUDA and defines no kernel; either it leaves them to other libraries,"
    " or a macro compiled them out"
)


def read_linked(
    path: str,
    elf: Elf,
    reader: ImageReader,
    object_at: Callable[[int], str] | None = None,
    *,
    in_use: InUse | None = None,
) -> Binary:
    """`object_at` names the object file that a wrapper came from."""
    only = in_use.modules if in_use else None
    binary = replace(_with_modules(path, elf, reader, object_at, only), in_use=in_use)
    return binary if only else with_embedded_code(binary, elf, reader)


def _with_modules(
    path: str,
    elf: Elf,
    reader: ImageReader,
    object_at: Callable[[int], str] | None,
    only: frozenset[int] | None,
) -> Binary:
    file = HostFile(elf)
    kind = BinaryKind.EXECUTABLE if file.elf.is_executable else BinaryKind.SHARED_LIBRARY
    every = dict(enumerate(find_wrappers(file), 1))
    numbered = _chosen(every, only)
    wrappers = list(numbered.values())
    if not wrappers:
        problem = _why_no_modules(file)
        gaps = [Gap(path, problem or NO_DEVICE_CODE, is_total=True)]
        host = LinkedCode(file, set())
        return Binary(path, file.machine, (), host, (*gaps,), kind, has_device_code=bool(problem))

    repeated = Repeated()
    with reader.reading(
        [wrapper.entries for wrapper in wrappers], elf.region.size, repeated
    ) as finish:
        addresses = {wrapper.address for wrapper in wrappers}
        code = LinkedCode(file, addresses, path, are_few=len(numbered) < len(every))
        copies = Counter(kernel for found in code.registered.values() for kernel in found.launchers)
        repeated.learn(kernel for kernel, modules in copies.items() if modules > 1)
        code.read_ahead()  # Later, the other jobs would be idle.
        fatbins = finish()
    module_ids = {}
    for (number, wrapper), images in zip(numbered.items(), fatbins, strict=True):
        module = _module(number, wrapper, images, code)
        module = replace(module, object_file=object_at(wrapper.address)) if object_at else module
        module_ids[module] = code.registered.get(wrapper.address, Registered()).module_id
    modules = without_ir(module_ids)
    broken = [(m, w.problem) for m, w in zip(modules, wrappers, strict=True) if w.problem]
    gaps = [Gap(path, f"{module.label} was not read: {problem}") for module, problem in broken]
    gaps += image_gaps(path, modules)
    if len(numbered) < len(every):
        loaded = f"{len(numbered):,} of its {count(len(every), 'source file')}"
        gaps.append(Gap(path, f"the command used {loaded}, and no other was read"))
    elif not broken and (stray := stray_bytes(file, wrappers, reader)):
        gaps.append(Gap(path, f"{stray:,} bytes of its device code are in no module that was read"))
    total = nothing_to_check(path, modules, gaps)
    has_device_code = bool(gaps or not total)
    if has_device_code:
        gaps += _registration_gaps(path, dict(zip(modules, wrappers, strict=True)), code)
    gaps += total
    return Binary(
        path, file.machine, tuple(modules), code, tuple(gaps), kind, has_device_code=has_device_code
    )


def _chosen(wrappers: dict[int, Wrapper], only: frozenset[int] | None) -> dict[int, Wrapper]:
    """A device link means nothing without its inputs, which only the host code tells apart."""
    chosen = {number: wrapper for number, wrapper in wrappers.items() if number in (only or ())}
    return chosen if chosen and not any(w.is_device_linked for w in chosen.values()) else wrappers


def nothing_to_check(path: str, modules: Sequence[Module], gaps: Sequence[Gap]) -> list[Gap]:
    images = (image for module in modules for image in module.images)
    if any(not image.problem and (image.kernels or image.variables) for image in images):
        return []
    if any(m.registration.launchers and not (m.images or m.is_unread) for m in modules):
        return []  # nvprune removed the code of kernels that the host still launches.
    empty = f"{NO_DEVICE_CODE}: it {EMPTY_MODULES}"
    return [Gap(path, "none of its device code was decoded" if gaps else empty, is_total=True)]


def _why_no_modules(file: HostFile) -> str | None:
    """None if the file has no device code."""
    if not file.elf.sections:
        return "it has no section headers, so its CUDA code cannot be located"
    if file.sections_named(".nv_fatbin"):
        return LOADS_ITS_CODE
    return None


def _module(number: int, wrapper: Wrapper, images: tuple[Image, ...], code: LinkedCode) -> Module:
    registered = code.registered.get(wrapper.address, Registered())
    if code.compute_regions and not registered.launchers:
        kernels = code.compute_regions.keys() & {k for image in images for k in image.kernels}
        registered = replace(registered, launchers={k: code.compute_regions[k] for k in kernels})
    if wrapper.is_device_linked:
        return Module(
            number,
            "the device link",
            Linkage.DEVICE_LINKED,
            images,
            registered.model(),
            fatbin=wrapper.extent,
        )
    private_names = chain(
        [registered.module_id or ""],
        registered.shadows,
        *(image.variables for image in images),
        registered.launchers,
    )
    source = (
        next((entry.source for entry in wrapper.entries if entry.source), None)
        or code.file.symbols.source_file(wrapper.address)
        or next(filter(None, map(names.source_file, private_names)), None)
    )
    linkage = Linkage.RELOCATABLE if registered.is_relocatable else Linkage.WHOLE_PROGRAM
    return Module(
        number,
        source,
        linkage,
        images,
        registered.model(),
        fatbin=wrapper.extent,
        is_unread=bool(wrapper.problem),
    )


def image_gaps(path: str, modules: Sequence[Module]) -> Iterator[Gap]:
    affected = defaultdict(list)
    for module in modules:
        for image in module.images:
            if image.problem:
                affected[image.problem].append((module, image.architecture))
    for problem, images in affected.items():
        architectures = ", ".join(map(str, sorted({architecture for _, architecture in images})))
        labels = some(dict.fromkeys(module.label for module, _ in images))
        yield Gap(path, f"{count(len(images), 'image')} ({architectures}) of {labels}: {problem}")


def _registration_gaps(
    path: str, modules: Mapping[Module, Wrapper], code: LinkedCode
) -> Iterator[Gap]:
    """The self-check: a module registers the kernels and variables that its images hold."""
    sources = [module for module in modules if module.linkage is not Linkage.DEVICE_LINKED]
    failed = [module for module in sources if module.kernels and not _is_fully_registered(module)]
    silent = [module.label for module in sources if _lacks_its_shadows(module)]
    if silent and not code.compute_regions:  # nvc++ finds its variables by name.
        yield Gap(path, f"the variables of {some(silent)} have no registration that was recovered")
    files = some(module.label for module in failed)
    if unread := code.unread_calls:
        yield Gap(path, f"the calls of {count(unread, '-mcmodel=large function')} were not read")
    if code.problem:
        yield Gap(path, f"registrations were not recovered: {code.problem}", is_total=True)
    elif not failed:
        return
    elif all(is_listed_in_a_table(code.file, modules[module]) for module in failed):
        yield Gap(path, f"it loads the kernels of {files} by name, so no launch was checked")
    elif any(module.registration.launchers for module in modules):
        yield Gap(path, f"some kernels of {files} have no registration that was recovered")
    else:
        reason = "no start-up code that registers its kernels was recognised"
        yield Gap(path, f"registrations were not recovered: {reason}", is_total=True)


def _lacks_its_shadows(module: Module) -> bool:
    """Every compiler registers a managed variable. And without a kernel, only the host can put
    any other to use."""
    managed = {name for name, v in module.variables.items() if v.space is Space.MANAGED}
    if any(not names.is_in_a_function(n) for n in managed - module.registration.shadows.keys()):
        return True
    is_alone = module.linkage is Linkage.WHOLE_PROGRAM and not module.kernels
    is_registered = module.registration.shadows or module.registration.launchers
    # Nothing registers a function's `static` variables, or the compiler's own tables.
    blank = (v for v in module.variables.values() if v.starts_zero and v.size > 1)
    return is_alone and not is_registered and not all(names.is_in_a_function(v.name) for v in blank)


def _is_fully_registered(module: Module) -> bool:
    # A kernel that only some architectures have is the build's doing, and not a failed walk.
    registered = module.registration.launchers.keys()
    images = [image for image in module.images if image.kernels or not image.problem]
    return not (images and (module.kernels - registered).intersection(*(i.kernels for i in images)))
