"""How findings name kernels, host functions and files, and where they point."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from linkcheck.model import names
from linkcheck.model.binary import Module
from linkcheck.model.device import Architecture
from linkcheck.model.findings import Evidence
from linkcheck.model.host import Function
from linkcheck.model.places import Location
from linkcheck.model.wording import count

_MAX_LINES = 4
_MAX_LOCATIONS = 3  # Each may cost reading an image again.
_MAX_ARGUMENTS = 40  # Characters of template arguments that are worth showing.
_CLONE = re.compile(r"(?:\.(?:part|constprop|isra|cold|lto_priv|llvm)(?:\.\d+)?)+$")
_INNERMOST_BRACKETS = re.compile(r"<[^<>]*+>|\([^()]*+\)")


def bare_name(symbol: str) -> str:
    """`ns::Launcher::run::done`: with no template arguments, parameters or return type."""
    text, removed = names.demangle(symbol), 1
    while removed:
        text, removed = _INNERMOST_BRACKETS.subn("", text)
    return re.sub(r" const| &+", "", text).rpartition(" ")[2].replace("::::", "::").lstrip(":")


def function_label(function: Function) -> str:
    if function.name is None:
        return f"the function at {function.address:#x}"
    name = _CLONE.sub("", function.name)
    return f"`{_label(bare_name(name), {name})}`"


def describe_kernels(
    kernels: Iterable[str], template_of: Callable[[str], str] = names.template_name
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """For each template or plain kernel, words for it and the stable names of its instances."""
    templates = defaultdict(set)
    for kernel in set(map(names.stable_name, kernels)):
        templates[template_of(kernel)].add(kernel)
    for template, instances in sorted(templates.items()):
        yield _label(template, instances), tuple(sorted(instances))


def _label(template: str, instances: Collection[str]) -> str:
    full = names.qualified_name(min(instances))
    if len(instances) == 1 and template in full and len(full) <= len(template) + _MAX_ARGUMENTS:
        return full
    label = f"{template}<...>" if "<" in full else template
    return label if len(instances) == 1 else f"{label} ({count(len(instances), 'instantiation')})"


def kernel_lines(kernels: Iterable[str], detail: str) -> list[Evidence]:
    return [Evidence(label, detail, symbols) for label, symbols in describe_kernels(kernels)]


def symbol_lines(symbols: Iterable[str], detail: str) -> list[Evidence]:
    """The first few lines about host functions, which unlike kernels can be members of a class."""
    described = describe_kernels(symbols, bare_name)
    return at_most_a_few(Evidence(label, detail, same) for label, same in described)


def at_most_a_few(
    lines: Iterable[Evidence], limit: int = _MAX_LINES, noun: str = "kernel"
) -> list[Evidence]:
    """The first lines, with the last standing for those that are left out."""
    every = list(lines)
    if len(every) <= limit:
        return every
    shown, rest = every[: limit - 1], every[limit - 1 :]
    symbols = tuple(symbol for line in rest for symbol in line.symbols)
    return [*shown, Evidence(f"and {count(len(rest), f'more {noun}')}", "likewise", symbols)]


def sources(modules: Iterable[Module]) -> tuple[str, ...]:
    return tuple(sorted({module.source for module in modules if module.source}))


def labels(architectures: Iterable[Architecture]) -> tuple[str, ...]:
    return tuple(map(str, sorted(set(architectures))))


def locations(functions: Iterable[tuple[Module, str]]) -> tuple[Location, ...]:
    """Where the first few kernels or device functions start, if the build recorded lines."""
    first_of_template: dict[str, tuple[Module, str]] = {}
    for module, name in functions:
        first_of_template.setdefault(names.template_name(name), (module, name))
    found = (_location(*f) for f in islice(first_of_template.values(), _MAX_LOCATIONS))
    return tuple(dict.fromkeys(filter(None, found)))


def _location(module: Module, name: str) -> Location | None:
    for image in sorted(module.images, key=lambda image: image.architecture):  # Cubins first.
        if image.code and (name in image.kernels or name in image.weak_functions):
            found = image.code.location(name)
            return found and replace(found, symbol=names.stable_name(name))
    return None
