"""Launches that ask for more than their kernel allows, and on which GPUs."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from linkcheck.analysis import per_binary
from linkcheck.analysis.evidence import (
    bare_name,
    function_label,
    kernel_lines,
    labels,
    locations,
    sources,
)
from linkcheck.analysis.merging import device_links
from linkcheck.model import names
from linkcheck.model.binary import Binary, Linkage, Module
from linkcheck.model.coverage import Gap
from linkcheck.model.device import Image
from linkcheck.model.findings import Evidence, Finding, Severity, template_identity
from linkcheck.model.launches import Launch
from linkcheck.model.targets import best_image
from linkcheck.model.wording import count, some

# Dispatch over so many kernels tends to have arms that a check elsewhere rules out.
_MANY_ALTERNATIVES = 8


class Kernel(NamedTuple):
    name: str
    launcher: int
    module: Module
    images: tuple[Image, ...]  # That can run, of every module that registers its launcher.


class Excess(NamedTuple):
    launch: Launch
    kernel: Kernel
    failing: list[Image]
    siblings: int  # Other instantiations that the function may launch in its place.
    is_everywhere: bool
    severity: Severity


Limit = Callable[[Kernel, Image], int]


@per_binary
def kernels(binary: Binary) -> Mapping[int, Kernel]:
    """By launcher."""
    linked = tuple(image for link in device_links(binary) for image in link.images)
    found: dict[int, Kernel] = {}
    for module in binary.source_modules:
        is_linked = module.linkage is Linkage.RELOCATABLE and bool(linked)
        images = linked if is_linked else module.images
        for name, launcher in module.registration.launchers.items():
            if (first := found.get(launcher.address)) is None:
                found[launcher.address] = Kernel(name, launcher.address, module, images)
            elif first.name == name and not is_linked:
                found[launcher.address] = first._replace(images=first.images + images)
    return found


def least_limit(binary: Binary, limit: Limit) -> Callable[[int], int]:
    """Of a launcher, over its images. Most are never asked about."""
    known = kernels(binary)

    @cache
    def least(launcher: int) -> int:
        if not ((kernel := known.get(launcher)) and kernel.images):
            return sys.maxsize
        return min([limit(kernel, image) for image in kernel.images])

    return least


def excesses(
    binary: Binary, launches: Sequence[Launch], limit: Limit, targets: Sequence[int]
) -> Iterator[list[Excess]]:
    """One list for each template, with only its most severe launches."""
    templates, known = defaultdict(list), kernels(binary)
    for launch in launches:
        kernel = known[launch.launcher]
        images = [image for image in kernel.images if kernel.name in image.kernels]
        if not (failing := [image for image in images if launch.amount > limit(kernel, image)]):
            continue
        template = bare_name(kernel.name)
        others = launch.alternatives - {each.launcher for each in launches}
        siblings = sum(bare_name(known[other].name) == template for other in others)
        # PTX has no registers yet, so it can only be known to fail.
        cubins = [image for image in images if not image.architecture.is_ptx]
        is_everywhere = all(image in failing for image in cubins or images)
        gpus = targets or [image.architecture.sm for image in failing]
        is_on_a_gpu = is_everywhere or any(best_image(images, sm) in failing for sm in gpus)
        is_one_of_many = siblings and len(others) >= _MANY_ALTERNATIVES
        if launch.is_guarded or is_one_of_many or not is_on_a_gpu:
            severity = Severity.NOTE
        else:
            severity = Severity.ERROR if is_everywhere and not siblings else Severity.WARNING
        excess = Excess(launch, kernel, failing, siblings, is_everywhere, severity)
        templates[template].append(excess)
    for _, same in sorted(templates.items()):
        worst = min(excess.severity.rank for excess in same)
        yield [excess for excess in same if excess.severity.rank == worst]


def finding(
    rule: str, binary: Binary, same: Sequence[Excess], asked: str, cause: str, fix: str
) -> Finding:
    """`asked` and `cause` speak of the first launch."""
    first, launched = same[0], [excess.kernel for excess in same]
    architectures = labels(image.architecture for excess in same for image in excess.failing)
    where = "" if first.is_everywhere else f" on {some(architectures)}"
    return Finding(
        rule=rule,
        severity=first.severity,
        message=f"`{bare_name(first.kernel.name)}` cannot launch with {asked}{where}: {cause}",
        path=binary.path,
        identity=(min(template_identity(names.stable_name(k.name)) for k in launched),),
        evidence=(
            *kernel_lines((kernel.name for kernel in launched), f"in {first.kernel.module.label}"),
            _launch_line(binary, first),
        ),
        fix=fix,
        architectures=architectures,
        sources=sources(kernel.module for kernel in launched),
        locations=locations((kernel.module, kernel.name) for kernel in launched),
    )


def _launch_line(binary: Binary, excess: Excess) -> Evidence:
    assert binary.host and binary.host.calls
    function = function_label(binary.host.calls.function(excess.launch.function)).strip("`")
    detail = "makes that launch"
    if excess.launch.is_guarded:
        detail += ", after a comparison that may avoid it"
    elif excess.siblings:
        detail += f", or one of {count(excess.siblings, 'other instantiation')}"
    return Evidence(function, detail)


def unread_gap(binary: Binary, unread: int, rule: str) -> Gap:
    launches = count(unread, "launch", "launches")
    return Gap(binary.path, f"{launches} that may ask for too much could not be followed", rule)
