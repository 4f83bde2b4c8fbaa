"""Different kernels to whose launchers identical code folding gave one address."""

from collections.abc import Iterator

from linkcheck.analysis.evidence import at_most_a_few, kernel_lines, locations, sources
from linkcheck.analysis.merging import dropped_kernels
from linkcheck.model import names
from linkcheck.model.binary import Binary, Module
from linkcheck.model.findings import Finding, Severity, template_identity
from linkcheck.model.wording import count


def folded_launchers(binary: Binary, rule: str) -> Iterator[Finding]:
    """One finding for the binary, since one linker flag is the cause of all."""
    kernels = _sharing_a_launcher(binary)
    if not kernels:
        return
    stable = sorted({names.stable_name(kernel) for _, kernel in kernels})
    yield Finding(
        rule=rule,
        severity=Severity.WARNING,
        message=f"launches of {count(len(stable), 'kernel')} may run a different kernel or"
        " none: the linker folded their launchers",
        path=binary.path,
        identity=("folded", template_identity(stable[0])),
        evidence=tuple(at_most_a_few(kernel_lines(stable, "shares its launcher's address"))),
        fix="link without --icf=all: the runtime knows a kernel by its launcher's address",
        flags=("-Xlinker=--icf=safe",),
        sources=sources(module for module, _ in kernels),
        locations=locations(kernels),
    )


def _sharing_a_launcher(binary: Binary) -> list[tuple[Module, str]]:
    first, folded = dict[int, str](), set[int]()

    def differ(one: str, other: str) -> bool:
        """Two files' copies of a private kernel do, if the device link dropped only one."""
        dropped = dropped_kernels(binary)
        is_same = names.stable_name(one) == names.stable_name(other)
        return not is_same or (one in dropped) != (other in dropped)

    for module in binary.modules:
        for kernel, launcher in module.registration.launchers.items():
            other = first.setdefault(launcher.address, kernel)
            if other != kernel and differ(other, kernel):
                folded.add(launcher.address)
    return [
        (module, kernel)
        for module in binary.modules
        for kernel, launcher in module.registration.launchers.items()
        if launcher.address in folded
    ]
