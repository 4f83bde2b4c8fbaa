"""How far one source file's own code leads, under each of several assumptions."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

from linkcheck.analysis.accessors import Accessor
from linkcheck.analysis.callers import Callers, Node
from linkcheck.model import names
from linkcheck.model.binary import Module
from linkcheck.model.device import Access
from linkcheck.model.host import Binding


class Reached(NamedTuple):
    direct: int  # The accessors that a file reaches without another file's code.
    foreign: Mapping[Node, Node | None]  # That code, with the weak vtable or table that led to it.


class FileReach:
    def __init__(self, callers: Callers, file: Module, own: Sequence[Node]) -> None:
        """`own` is all of the file's code that may be called."""
        self._callers, self._file, self._own = callers, file, own
        self._called = [node for node in own if node in callers.surely_called]
        anyone_s = [node for node in callers.unattributed if node.binary is callers.binaries[file]]
        self.possible = self._from([*own, *anyone_s])
        self.running = self._from(self._called, avoiding=callers.stray_words)
        self.certain = set(callers.members(self.running.direct))

    @cached_property
    def without_guesses(self) -> Reached:
        guessed = self._callers.guessed_tables
        return self._from(self._called, avoiding=guessed) if guessed else self.running

    @cached_property
    def unasked(self) -> Reached:
        """Without being called by another source file that has a copy."""
        calling = {node: self._callers.calling_files(node) for node in self._called}
        if all(others <= {self._file} for others in calling.values()):
            return self.running
        return self._from([node for node in self._called if not calling[node]])

    def may_have_inlined(self, foreign: Accessor) -> bool:
        """An optimiser that sees through a pointer to a function inlines it, but still takes its
        address. The file then has the same access twice, and only its own one runs."""
        return _kind(foreign) in self._certain_kinds and foreign not in self._called_by_name

    @cached_property
    def _certain_kinds(self) -> set[tuple[str, Access]]:
        return set(map(_kind, self.certain))

    @cached_property
    def _called_by_name(self) -> set[Accessor]:
        reached = (self._callers.called_reach[node] for node in self._own)
        return set(self._callers.members(reduce(or_, reached, 0)))

    def _from(self, nodes: Sequence[Node], avoiding: Iterable[Node] = ()) -> Reached:
        callers = self._callers
        direct, foreign, seen = 0, dict[Node, Node | None](), {*nodes, *avoiding}
        pending: list[tuple[Node, Node | None]] = [(node, None) for node in nodes]
        while pending:
            node, table = pending.pop()
            direct |= callers.direct.get(node, 0)
            for callee in set(callers.callees[node]) - seen:
                seen.add(callee)
                if callers.files[callee] not in (None, self._file):
                    foreign[callee] = table
                else:
                    is_inline = callers.function(callee).binding in (Binding.WEAK, Binding.UNIQUE)
                    pending.append((callee, table or (callee if is_inline else None)))
        return Reached(direct, foreign)


def _kind(accessor: Accessor) -> tuple[str, Access]:
    return names.stable_name(accessor.kernel or ""), accessor.access
