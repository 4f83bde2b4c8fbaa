from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from linkcheck.analysis import parameters
from linkcheck.analysis.evidence import (
    at_most_a_few,
    describe_kernels,
    labels,
    locations,
    sources,
)
from linkcheck.analysis.folded_launchers import folded_launchers
from linkcheck.analysis.merging import merged_functions
from linkcheck.model import names
from linkcheck.model.binary import Binary, Module
from linkcheck.model.coverage import Gap
from linkcheck.model.device import Access, Fingerprint, Image, Variable
from linkcheck.model.findings import Evidence, Finding, Severity, template_identity
from linkcheck.model.rule import Context, Explanation, Rule
from linkcheck.model.symptoms import Symptom
from linkcheck.model.wording import count, some


@dataclass(frozen=True)
class _Body:
    module: Module
    image: Image
    tables: Mapping[str, Variable] = field(compare=False)  # Its private variables, by stable name.


class _Pair(NamedTuple):
    """Two copies of a kernel or device function, for one GPU."""

    name: str
    one: _Body
    other: _Body


def check(context: Context) -> Iterator[Finding | Gap]:
    for binary in context.binaries:
        yield from folded_launchers(binary, RULE.name)
        differences: dict[_Pair, str] = {}
        suspects = []
        optimised_away: set[str] = set()
        for one, other, shared in _rivals(binary):
            if one.image.code is other.image.code:  # Both are shares of one linked image.
                optimised_away |= shared
                continue
            differences |= dict(_different_data(one, other, shared))
            ours, theirs = one.image.digests, other.image.digests
            suspects += [
                _Pair(name, one, other)
                for name in shared
                if name not in ours or ours[name] != theirs.get(name)
            ]
        comparable = [pair for pair in suspects if _is_built_alike(pair.one, pair.other)]
        differences |= dict.fromkeys(_different_code(comparable), "code")
        explained = {pair.one.kernel for pair in parameters.between_source_files(binary)}
        yield from _findings(
            binary, {p: d for p, d in differences.items() if p.name not in explained}
        )

        found = {pair.name for pair in differences}
        if unknown := {p.name for p in suspects if not _is_built_alike(p.one, p.other)} - found:
            reason = "they come from different toolkits, or only some were built with -G"
            yield _not_compared(binary, unknown, reason)
        if optimised_away:
            yield _not_compared(binary, optimised_away, "link-time optimisation kept only one")


def _not_compared(binary: Binary, kernels: set[str], reason: str) -> Gap:
    listed = some(label for label, _ in describe_kernels(kernels))
    return Gap(binary.path, f"the copies of {listed} were not compared: {reason}", RULE.name)


def _rivals(binary: Binary) -> Iterator[tuple[_Body, _Body, frozenset[str]]]:
    """Each image with the first one for the same GPU, and the merged functions that both have."""
    by_group, bodies = defaultdict(set), cache(_bodies)
    for merged in (binary.merged_kernels, merged_functions(binary)):
        for groups in merged.values():
            for name, group in groups.items():
                by_group[group].add(name)
    for group, merged_names in by_group.items():
        first: dict[tuple[int, bool], tuple[_Body, frozenset[str]]] = {}
        for module in sorted(group, key=lambda module: (module.source or "", module.number)):
            for body in bodies(module):
                image = body.image
                present = image.kernels & merged_names | image.weak_functions & merged_names
                gpu = image.architecture.sm, image.architecture.is_ptx
                one, in_first = first.setdefault(gpu, (body, present))
                if one is not body:
                    yield one, body, present & in_first


def _bodies(module: Module) -> list[_Body]:
    """For each SM number, the image that such a GPU would choose."""
    decoded = (image for image in module.images if image.code)
    ranked = sorted(decoded, key=lambda i: (not i.architecture.is_ptx, i.architecture.suffix != ""))
    # The compiler numbers its own variables, so only those from the source can be matched.
    tables = {
        name: names.stable_name(name)
        for name, variable in module.variables.items()
        if module.has_own_copy(variable)
        and (name in module.registration.shadows or names.is_mangled(name))
    }
    return [
        _Body(module, image, {tables[n]: v for n, v in image.variables.items() if n in tables})
        for image in {image.architecture.sm: image for image in ranked}.values()
    ]


def _is_built_alike(one: _Body, other: _Body) -> bool:
    return (one.image.toolkit, one.image.is_debug) == (other.image.toolkit, other.image.is_debug)


def _different_code(pairs: list[_Pair]) -> Iterator[_Pair]:
    # An image at a time, because each has to be read again, and each distinct body once.
    wanted: dict[Image, dict[Hashable, str]] = defaultdict(dict)
    for pair in pairs:
        for body in (pair.one, pair.other):
            wanted[body.image][_body_key(body.image, pair.name)] = pair.name
    prints: dict[Hashable, Fingerprint] = {}
    for image, functions in wanted.items():
        for key, name in functions.items():
            if image.code and key not in prints:
                prints[key] = image.code.fingerprint(name)
    for pair in pairs:
        one, other = (prints[_body_key(body.image, pair.name)] for body in (pair.one, pair.other))
        if one.differs_from(other):
            yield pair


def _body_key(image: Image, name: str) -> Hashable:
    return name, image.architecture, image.digests.get(name, image)


def _different_data(
    one: _Body, other: _Body, shared: frozenset[str]
) -> Iterator[tuple[_Pair, str]]:
    """Equal code computes other results from other tables, or from other values in them."""
    code, other_code = one.image.code, other.image.code
    if not (code and other_code):
        return
    ours, theirs = one.tables, other.tables
    if _is_built_alike(one, other):
        yield from _own_state(one, other, shared)
    for symbol in sorted(ours.keys() & theirs.keys()):
        name, other_name = ours[symbol].name, theirs[symbol].name
        users, indexers = code.users(name) & shared, code.possible_users(name) & shared
        if ours[symbol].contents != theirs[symbol].contents:
            users |= {kernel for kernel in indexers if code.access(kernel, name) >= Access.READ}
            what = "initial values"
        elif _is_built_alike(one, other) and not one.image.architecture.is_ptx:
            users ^= other_code.users(other_name) & shared
            users -= indexers | other_code.possible_users(other_name)
            what = "uses"
        else:
            continue
        for kernel in users:
            yield _Pair(kernel, one, other), f"{what} of `{names.demangle(symbol)}`"


def _own_state(one: _Body, other: _Body, shared: frozenset[str]) -> Iterator[tuple[_Pair, str]]:
    """The uses of a variable that can change, and that only one of the two source files has."""
    for body, rival in (one, other), (other, one):
        shadows, code = body.module.registration.shadows, body.image.code
        for symbol in sorted(body.tables.keys() - rival.tables.keys()):
            shadow = shadows.get(name := body.tables[symbol].name)
            if code and shadow and not shadow.is_read_only and not body.image.architecture.is_ptx:
                for kernel in code.users(name) & shared:
                    yield _Pair(kernel, one, other), f"uses of `{names.demangle(symbol)}`"


def _findings(binary: Binary, differences: Mapping[_Pair, str]) -> Iterator[Finding]:
    """Templates that differ between the same files are taken to have one cause."""
    by_template = defaultdict(list)
    for pair in sorted(differences, key=lambda pair: pair.name):
        by_template[names.template_name(pair.name)].append(pair)
    by_files: dict[frozenset[Module], list[_Pair]] = defaultdict(list)
    for _, pairs in sorted(by_template.items()):
        by_files[frozenset(b.module for pair in pairs for b in (pair.one, pair.other))] += pairs
    for modules, pairs in by_files.items():
        described = list(describe_kernels(pair.name for pair in pairs))
        template = names.template_name(described[0][1][0])
        more = f" and {count(len(described) - 1, 'other')}" if len(described) > 1 else ""
        yield Finding(
            rule=RULE.name,
            severity=Severity.WARNING,
            message=f"some launches of `{template}`{more} run code that was compiled for another"
            " source file, and differently, with no CUDA error",
            path=binary.path,
            identity=(template_identity(described[0][1][0]),),
            evidence=tuple(
                at_most_a_few(
                    Evidence(label, _detail(pairs, symbols, differences), symbols)
                    for label, symbols in described
                )
            ),
            fix="build those source files with the same macros and options, make what differs a"
            " template argument, or make it and its inline and template callers `static`",
            architectures=labels(pair.one.image.architecture for pair in pairs),
            sources=sources(modules),
            locations=locations((pair.one.module, pair.name) for pair in pairs),
        )


def _detail(pairs: list[_Pair], symbols: tuple[str, ...], differences: Mapping[_Pair, str]) -> str:
    own = [pair for pair in pairs if names.stable_name(pair.name) in symbols]
    what, one = differences[own[0]], own[0].one.module
    others = dict.fromkeys(pair.other.module.label for pair in own if pair.one.module is one)
    return f"merged, with other {what} in {one.label} than in {some(others)}"


RULE = Rule(
    name="differing-copies",
    summary="Source files share one launcher for a kernel that they compiled differently.",
    check=check,
    can_cause=(Symptom.WRONG_VALUES,),
    explanation=Explanation(
        finds="""
A kernel whose launcher is merged, or with `-rdc=true` an inline device function, whose copies for
one GPU have different code, use different private variables, or read one that has different
initial values. It is a warning. Kernels that differ between the same files make one finding.

Where a module puts its variables, the order of its subroutines and `-lineinfo` are not differences.

Also different kernels that have one launcher, which a linker's `--icf=all` can bring about for
those that take the same parameters. With `-rdc`, so are two files' copies of a private kernel if
the device link dropped one.
""",
        why="""
A macro or an option such as `--use_fast_math` changes a kernel's code and not its name. The linker
keeps one launcher, so every file runs one file's version: with the CUDA 12 runtime, a different one
from run to run. Two unrelated templates of one name collide in the same way.
""",
        before="""
// quiet.cu is built with -DGAIN=2, and loud.cu with -DGAIN=9.
template <typename T>
__global__ void apply_gain(T* out) { *out *= GAIN; }
""",
        after="""
template <int Gain, typename T>
__global__ void apply_gain(T* out) { *out *= Gain; }
""",
        cannot_see="""
Whether different code computes different results: a register limit in one file is reported too.
Copies from different toolkits, or of which only some have `-G`, are a gap in coverage. Copies are
compared only on architectures that both files were built for, and cubins only with cubins. The text
of `printf` and `assert` is not compared. Where the two modules lay out the kernel's variables or
subroutines differently, a difference in integer arithmetic alone can go unnoticed.
""",
    ),
    judges_singly=True,
)
