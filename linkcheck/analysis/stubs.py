"""Kernels that have a stub in place of their work, and the likeliest reason for each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from linkcheck.analysis import per_binary
from linkcheck.analysis.gpu_choice import can_choose
from linkcheck.analysis.instantiations import Siblings
from linkcheck.model import names
from linkcheck.model.binary import Binary, Module
from linkcheck.model.device import Image, Stub
from linkcheck.model.findings import template_identity
from linkcheck.model.targets import best_image
from linkcheck.model.wording import some

# Header libraries launch these for every element type, and for a trivial one they are empty.
# This table only ever lowers a warning to a note.
_IDIOMS = {
    r"thrust::[\w:]*(gozer|destroy_via_allocator)\b": "Thrust destroys a trivial type",
    r"thrust::[\w:]*construct1_via_allocator\b": "Thrust constructs a trivial type",
    r"Kokkos::Impl::ViewValueFunctor\b": "Kokkos constructs or destroys a trivial type",
    r"stdgpu::[\w:]*destroy_(functor|value)\b": "stdgpu destroys a trivial type",
}
# A build that ends before this GPU lacks what many bodies need, such as bfloat16.
_RECENT_SM = 80
_FIRST_SPECIFIC_SM = 90
_OLDEST_DECODED_SM = 70
# A source file's stubs are placeholders if so many kernels work for each, there or in the binary.
_RARE_IN_A_FILE, _RARE_IN_A_BINARY = 20, 100


class Cause(Enum):
    # On every architecture:
    CALLABLE = auto()  # A generic kernel was given a lambda or function object that does nothing.
    BUILD = auto()  # No architecture of the build has the body.
    INTENDED = auto()  # An idiom, a placeholder, or an instantiation that dispatch avoids.
    # On one GPU, while another image has the body:
    FALLBACK = auto()  # The GPU could run the body, and gets an image for an older one.
    UNCHECKED = auto()  # The body is for other GPUs, and host code does not ask which it has.
    CHOSEN = auto()  # The same, but host code asks.


class Stubbed(NamedTuple):
    module: Module
    kernel: str
    stub: Stub
    cause: Cause
    circumstance: str = ""  # A few words on what sets it apart.
    callables: tuple[str, ...] = ()


@per_binary
def stubbed_everywhere(binary: Binary) -> list[Stubbed]:
    stubs = {module: _stubs_in_every_image(module) for module in binary.source_modules}
    if not any(stubs.values()):
        return []
    working = {module: _working(module) - own.keys() for module, own in stubs.items()}
    with_a_body = {
        (kernel, module.registration.launchers[kernel])
        for module, kernels in working.items()
        for kernel in kernels & module.registration.launchers.keys()
    }
    templates = defaultdict(set)
    for kernel in map(names.stable_name, set().union(*working.values())):
        templates[template_identity(kernel)].add(kernel)
    total = sum(map(len, templates.values()))

    @cache
    def siblings_of(template: str) -> Siblings:
        return Siblings(templates[template])

    found = []
    for module, own in stubs.items():
        is_rare = len(own) <= max(len(working[module]) / _RARE_IN_A_FILE, total / _RARE_IN_A_BINARY)
        for kernel, stub in sorted(own.items()):
            # A module behind the same launcher may have the body, perhaps for another GPU.
            if (kernel, module.registration.launchers.get(kernel)) not in with_a_body:
                siblings = siblings_of(template_identity(names.stable_name(kernel)))
                if working[module]:
                    is_placeholder = is_rare or bool(siblings)
                else:  # A large library may switch whole files off. It would not make them fail.
                    is_large = total >= _RARE_IN_A_BINARY
                    is_placeholder = is_large and bool(siblings) and stub is Stub.RETURNS
                found.append(_explained(module, kernel, stub, siblings, is_placeholder))
    return found


def _explained(
    module: Module, kernel: str, stub: Stub, siblings: Siblings, is_placeholder: bool
) -> Stubbed:
    text = names.demangle(kernel)
    for pattern, meaning in _IDIOMS.items():
        if stub is Stub.RETURNS and re.search(pattern, text):
            return Stubbed(module, kernel, stub, Cause.INTENDED, f"as {meaning}")
    callables = tuple(siblings.own_callables(kernel, with_policies=stub is not Stub.RETURNS))
    if callables and stub is Stub.RETURNS:
        return Stubbed(module, kernel, stub, Cause.CALLABLE, callables=callables)
    # With its `a` or `f` targets, the build already has what such bodies need.
    newest = max(architecture.sm for architecture in module.architectures)
    is_specific = newest >= _FIRST_SPECIFIC_SM and not only_generic(module)
    if is_specific or (newest >= _RECENT_SM and is_placeholder and not callables):
        circumstance = "unlike other instantiations" if siblings else ""
        return Stubbed(module, kernel, stub, Cause.INTENDED, circumstance)
    arguments = "" if callables or not siblings else some(siblings.own_arguments(kernel))
    circumstance = f"unlike the instantiations without {arguments}" if arguments else ""
    return Stubbed(module, kernel, stub, Cause.BUILD, circumstance, callables)


def only_generic(module: Module) -> set[int]:
    """The GPUs that it is built for without any of the `a` or `f` targets of their generation."""
    specific = {a.sm // 10 for a in module.architectures if a.suffix}
    recent = (a.sm for a in module.architectures if a.sm >= _FIRST_SPECIFIC_SM)
    return {sm for sm in recent if sm // 10 not in specific}


def stubbed_on(binary: Binary, sm: int) -> Iterator[Stubbed]:
    """The kernels of which the GPU gets a stub, while another image has the body."""
    served = set()
    stubbed = []
    for module in binary.source_modules:
        if image := best_image(module.images, sm):
            stubs, launchers = _stubs(image), module.registration.launchers
            served |= {(k, launchers[k]) for k in image.kernels & launchers.keys() - stubs.keys()}
            stubbed += [(module, image, kernel, stub) for kernel, stub in sorted(stubs.items())]
    for module, image, kernel, stub in stubbed:
        bodies = sorted(i.architecture for i in module.images if _has_body(i, kernel))
        if not bodies or (kernel, module.registration.launchers.get(kernel)) in served:
            continue
        if any(image.architecture.sm < body.sm <= sm and not body.suffix for body in bodies):
            cause = Cause.FALLBACK
        else:
            cause = Cause.CHOSEN if can_choose(binary) else Cause.UNCHECKED
        where = f"in {image.architecture}, while {bodies[0]} has its body"
        yield Stubbed(module, kernel, stub, cause, where)


def _stubs(image: Image) -> dict[str, Stub]:
    """A kernel that has no parameters was never meant to compute anything."""
    empty = (kernel for kernel, parameter_bytes in image.empty_kernels.items() if parameter_bytes)
    return dict.fromkeys(empty, Stub.RETURNS) | dict(image.failing_kernels)


def _working(module: Module) -> frozenset[str]:
    """Its kernels, less those that every image leaves empty, such as the one that CUB adds."""
    return frozenset().union(*(i.kernels - i.empty_kernels.keys() for i in module.images))


def _has_body(image: Image, kernel: str) -> bool:
    """Whether it is seen to have one."""
    is_stub = kernel in image.empty_kernels or kernel in image.failing_kernels
    is_decoded = image.architecture.is_ptx or image.architecture.sm >= _OLDEST_DECODED_SM
    return kernel in image.kernels and is_decoded and not (is_stub or image.problem)


def _stubs_in_every_image(module: Module) -> dict[str, Stub]:
    """With the mildest of the stubs, if they differ."""
    if module.is_unread or any(image.problem and not image.kernels for image in module.images):
        return {}  # An image that could not be read may hold the bodies. It is a gap already.
    by_image = {image: _stubs(image) for image in module.images}
    with_a_body = (image.kernels.difference(own) for image, own in by_image.items())
    found = {}
    for kernel in set[str]().union(*by_image.values()).difference(*with_a_body):
        stubs = {own.get(kernel) for own in by_image.values()}
        found[kernel] = next(stub for stub in Stub if stub in stubs)
    return found
