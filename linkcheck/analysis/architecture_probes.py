"""Source files that learn their architecture from another source file's kernel."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from linkcheck.model.binary import Binary, Module
from linkcheck.model.host import Binding, CallGraph, HostCode
from linkcheck.model.targets import best_image

_MAX_CALL_DEPTH = 12  # From a source file's own code to the query.


class Probe(NamedTuple):
    function: int  # The one that asks.
    kernel: str
    asker: Module
    answerer: Module
    gpus: list[int]  # On which the answer is not the asker's own.


def crossed_probes(binary: Binary, host: HostCode, calls: CallGraph) -> Iterator[Probe]:
    homes: dict[int, list[tuple[Module, str]]] = defaultdict(list)
    holders: dict[int, list[Module]] = {}
    for copies in binary.kernels.values():
        if len({module.architectures for module, _ in copies}) > 1:
            for module, name in copies:
                if stub := module.registration.launchers.get(name):
                    homes[stub.address].append((module, name))
                    holders[stub.address] = [holder for holder, _ in copies]
    for function, launcher, also_launches in host.kernel_queries(homes.keys()) if homes else ():
        first, name = homes[launcher][0]
        # A function that asks about the kernel that it launches gets the right answer.
        if also_launches and not any(name in image.empty_kernels for image in first.images):
            continue
        files = _calling_files(calls, function)
        for asker in (m for m in holders[launcher] if m.registration.wrapper in files):
            for answerer, _ in homes[launcher]:
                if gpus := _differing(asker, answerer, is_merged=len(homes[launcher]) > 1):
                    yield Probe(function, name, asker, answerer, gpus)
                    break


def _calling_files(calls: CallGraph, function: int) -> set[int]:
    """The wrappers of the source files whose code leads to it through inline functions."""
    found, seen, level = set[int](), {function}, {function}
    for _ in range(_MAX_CALL_DEPTH):
        inline = {f for f in level if calls.function(f).binding is not Binding.STRONG}
        for each in (each for each in level if not calls.is_data(each)):
            found.update(calls.origins(each)[:1])  # Few functions precede a file's first landmark.
        level = set().union(*calls.users(inline).values()) - seen
        seen |= level
    return found


def compiled_for(module: Module, sm: int) -> int | None:
    """The architecture of the image that the GPU loads."""
    image = best_image(module.images, sm)
    return image.architecture.sm if image else None


def _differing(asker: Module, answerer: Module, *, is_merged: bool) -> list[int]:
    """Behind a merged launcher, the runtime passes over a module that the GPU cannot load."""
    gpus = sorted({a.sm for a in asker.architectures | answerer.architectures})
    answers = ((sm, compiled_for(asker, sm), compiled_for(answerer, sm)) for sm in gpus)
    return [sm for sm, own, given in answers if own and own != given and (given or not is_merged)]
