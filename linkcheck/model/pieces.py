"""Objects, archives and bare device code that were judged apart from what they will be part of."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from linkcheck.model import names
from linkcheck.model.binary import Binary, BinaryKind, Module
from linkcheck.model.coverage import Gap
from linkcheck.model.wording import count, some


class Pieces:
    """Keeps only names. A piece is no gap if a linked file of the same run has what it has."""

    def __init__(self) -> None:
        self._linked: set[str] = set()
        self._holders: dict[str, dict[int, str]] = defaultdict(dict)  # By symbol, then by module.
        self._most_together = Counter[str]()  # Of the modules with the symbol, in one link.
        self._bare: dict[str, frozenset[str]] = {}  # The kernels of device code that was found.

    def add(self, binary: Binary) -> None:
        if binary.is_linked:
            self._linked.update(binary.kernels, binary.private_variables)
        elif binary.kind is BinaryKind.OBJECTS:
            together = Counter[str]()
            for symbol, module in _shareable(binary):
                self._holders[symbol].setdefault(_identity(module), binary.path)
                together[symbol] += 1
            for symbol, modules in together.items():
                self._most_together[symbol] = max(self._most_together[symbol], modules)
        elif not binary.was_named:
            self._bare[binary.path] = frozenset(binary.kernels)

    def gaps(self, *, has_targets: bool) -> Iterator[Gap]:
        apart = {
            symbol: holders.values()
            for symbol, holders in sorted(self._holders.items())
            if len(holders) > self._most_together[symbol] and symbol not in self._linked
        }
        if apart:
            first, *others = sorted({path for paths in apart.values() for path in paths})
            shared = some(dict.fromkeys(f"`{names.template_name(symbol)}`" for symbol in apart))
            yield Gap(
                first,
                f"it was judged apart from {some(others)}, though they share {shared};"
                " name their objects together, or inspect what they are linked into",
            )
        if bare := [path for path, kernels in self._bare.items() if not kernels <= self._linked]:
            more = f" (like {count(len(bare) - 1, 'other file')})" if len(bare) > 1 else ""
            gpus = "; name it to hold it to --target" if has_targets else ""
            yield Gap(
                bare[0], f"it has no host code{more}, so its launchers were not checked{gpus}"
            )


def _shareable(binary: Binary) -> Iterator[tuple[str, Module]]:
    """The launchers that a link would merge, and the variables that it would not."""
    weak = binary.host.symbols.weak_functions if binary.host else ()
    for module in binary.source_modules:
        for kernel, launcher in module.registration.launchers.items():
            if launcher.address in weak:
                yield names.stable_name(kernel), module
    for symbol, copies in binary.private_variables.items():
        yield from ((symbol, copy.module) for copy in copies if not copy.is_read_only)


def _identity(module: Module) -> int:
    """The same for an object and for its copy in an archive."""
    return hash((module.source, module.kernels, frozenset(module.variables)))
