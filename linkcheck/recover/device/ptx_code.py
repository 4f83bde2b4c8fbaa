"""What the kernels of a PTX text do. Each answer is found on demand, in the text read again."""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping

from linkcheck.formats.ptx import Definition
from linkcheck.formats.region import as_malformed, decode
from linkcheck.model.device import Access, Fingerprint, Space, Variable
from linkcheck.model.graph import reachable
from linkcheck.model.places import Location
from linkcheck.recover.device.ptx_digest import digest
from linkcheck.recover.device.ptx_pointers import trace_pointers
from linkcheck.recover.device.uses import Accesses

_NAME_CHARACTERS = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$%.")
_LOC = re.compile(rb"\.loc\s+(?P<file>\d{1,9})\s+(?P<line>\d{1,9})")
_AFTER_THE_CODE = re.compile(rb"\n[ \t]*\.(?:file|section)\s")
_OPERAND = re.compile(r"\s([\w$]+)\s*[,;]")


class PtxCode:
    def __init__(
        self,
        definitions: list[Definition],
        kernels: frozenset[str],
        variables: Mapping[str, Variable],
        reopen: Callable[[], bytes],
    ) -> None:
        self._definitions, self._kernels = definitions, kernels
        self._by_name = {definition.name: definition for definition in definitions}
        self._callable = self._by_name.keys() - kernels - variables.keys()
        self._variables, self._reopen = variables, reopen
        self._named_by: dict[str, set[str]] = {}
        self._leads_to: dict[str, frozenset[str]] = {}
        self._accesses: dict[str, Accesses] = {}

    def users(self, variable: str) -> frozenset[str]:
        return self._kernels & self._leading_to(variable)

    def possible_users(self, variable: str) -> frozenset[str]:
        return frozenset()  # PTX always names the variable.

    @as_malformed()
    def access(self, kernel: str, variable: str) -> Access:
        if kernel not in self._leading_to(variable):
            return Access.NONE
        if self._variables[variable].space is Space.CONSTANT:
            return Access.READ
        return self._trace(kernel).get(variable, Access.UNTRACED)

    def reads_first(self, kernel: str, variable: str) -> bool:
        return variable in self._trace(kernel).read_first

    def surely_reaches(self, kernel: str, variable: str) -> bool:
        return True

    @as_malformed()
    def _trace(self, kernel: str) -> Accesses:
        if kernel not in self._accesses:
            self._accesses[kernel] = trace_pointers(kernel, self._text, self._variables)
        return self._accesses[kernel]

    def holders(self, variable: str) -> frozenset[str]:
        return self._leading_to(variable).intersection(self._variables) - {variable}

    def is_exposed(self, variable: str) -> bool:
        return any(
            name in self._variables or self._by_name[name].is_visible
            for name in self._leading_to(variable) - {variable}
        )

    def entry_points(self, kernel: str, variable: str, functions: frozenset[str]) -> frozenset[str]:
        between = self._leading_to(variable)
        calls = {a: [b for b in between if a in self._named_by.get(b, ())] for a in between}
        reached = reachable(calls, kernel, functions)
        return frozenset(reached & functions | ({kernel} if variable in reached else set()))

    def fingerprint(self, function: str) -> Fingerprint:
        texts, pending = {}, [function]
        while pending:
            name = pending.pop()
            texts[name] = text = self._text(name) or ""
            if callees := self._callable - texts.keys():
                pending += callees.intersection(_OPERAND.findall(text))
        return Fingerprint(sum(map(digest, texts.values())))

    def location(self, function: str) -> Location | None:
        text, definition = self._reopen(), self._by_name[function]
        loc = _LOC.search(text, definition.start, definition.end)
        file = loc and re.search(rb'\.file\s+%b\s+"(?P<path>[^"\n]*)"' % loc["file"], text)
        if not (loc and file):
            return None
        return Location(posixpath.normpath(decode(file["path"])), int(loc["line"]) or None)

    def _text(self, name: str) -> str | None:
        """A function's from its parameters on, or a variable's initial value."""
        if definition := self._by_name.get(name):
            text = self._reopen()[definition.start : definition.end].partition(b"\0")[0]
            return decode(_AFTER_THE_CODE.split(text, maxsplit=1)[0])
        return None

    def _leading_to(self, variable: str) -> frozenset[str]:
        """The variable, and every function and variable that it can be reached from."""
        if variable not in self._leads_to:
            pending = [variable] if variable in self._variables else []
            while pending:
                name = pending.pop()
                if name not in self._named_by and name not in self._kernels:
                    self._named_by[name] = set(self._definitions_naming(name))
                    pending += self._named_by[name]
            self._leads_to[variable] = frozenset(reachable(self._named_by, variable))
        return self._leads_to[variable]

    def _definitions_naming(self, name: str) -> Iterator[str]:
        text, wanted = self._reopen(), name.encode()
        starts = [definition.start for definition in self._definitions]
        position = 1
        while (found := text.find(wanted, position)) >= 0:
            position = found + len(wanted)
            neighbours = text[found - 1 : found] + text[position : position + 1]
            index = bisect_right(starts, found) - 1
            if index >= 0 and _NAME_CHARACTERS.isdisjoint(neighbours):
                definition = self._definitions[index]
                if found < definition.end and _is_operand(text, definition, found):
                    yield definition.name
                    position = definition.end


def _is_operand(text: bytes, definition: Definition, position: int) -> bool:
    """False in a comment, or in a directive such as the debug data after the last function."""
    line = text[max(text.rfind(b"\n", definition.start, position), definition.start) : position]
    return b"//" not in line and not line.lstrip().startswith(b".")
