"""Whether a PTX kernel writes a variable or only reads it.

PTX has as many registers as it likes and seldom reuses one, so it is enough to know which
variables each register can ever point into, whatever the order of the instructions.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache

from linkcheck.model.device import Access, Variable
from linkcheck.recover.device.uses import POINTER_BYTES, Accesses

_COMMENT_OR_DIRECTIVE = re.compile(r"//[^\n]*|^\s*\.(?:loc|file|pragma)\b[^\n]*", re.MULTILINE)
_STATEMENT = re.compile(r"[\s{}]*(?:[\w$]+:[\s{}]*)*(?:@\S+\s+)?([a-z][\w.:]*)\s+(.*)", re.DOTALL)
_NAME = re.compile(r"(?<![\w$])[%A-Za-z_$][\w$]*")
_SYMBOL = re.compile(r"(?<![\w$%.])[A-Za-z_$][\w$]*")
_ADDRESS = re.compile(r"\[\s*([%\w$]+)[^\]]*\]")
_CALL = re.compile(
    r"(?:\((?P<result>[^)]*)\)\s*,)?\s*(?P<callee>[%\w$]+)\s*(?:,\s*\((?P<arguments>[^)]*)\))?"
)
_RESULT = "func_retval0"
_MAX_CALL_DEPTH = 32

_CARRY_POINTERS = frozenset(["mov", "cvta", "cvt", "add", "and", "or", "selp", "shfl"])
_ACCESS_NOTHING = frozenset(["prefetch", "prefetchu", "fence", "discard", "applypriority"])

_Taint = frozenset[str]  # The variables that a value may point into.
_State = dict[str, _Taint]  # By register, parameter or variable.


def trace_pointers(
    kernel: str, text: Callable[[str], str | None], variables: Mapping[str, Variable]
) -> Accesses:
    """`text` gives a function's from its parameters on, a variable's initial value, or None if the
    definition is elsewhere."""
    tracer = _Tracer(text, variables)
    found = tracer.found
    tracer.call(kernel, (), depth=0)
    if tracer.calls_a_pointer:
        found.record_one_of(tracer.call_the_rest())
    for holder in variables.keys() & tracer.named:
        is_pointer = variables[holder].size == POINTER_BYTES
        found.record_held(holder, tracer.pointees(holder), is_followed=is_pointer)
    return found


class _Tracer:
    def __init__(
        self, text: Callable[[str], str | None], variables: Mapping[str, Variable]
    ) -> None:
        self.found, self.calls_a_pointer = Accesses(), False
        self.named: set[str] = set()  # By the code so far, and by the initial values that it uses.
        self._text, self._variables = cache(text), variables
        self._calls: dict[tuple[str, tuple[_Taint, ...]], _Taint] = {}

    def pointees(self, holder: str) -> _Taint:
        return frozenset(self._variables.keys() & _NAME.findall(self._text(holder) or ""))

    def call_the_rest(self) -> list[Accesses]:
        """What each function does that only a pointer can lead to."""
        found: dict[str, Accesses] = {}
        called = {name for name, _ in self._calls}
        while left := self.named.difference(self._variables, called, found):
            for function in left:
                self.found, self._calls = Accesses(), {}
                self.found.record(self.call(function, (), depth=1), Access.UNTRACED)
                found[function] = self.found
                called |= {name for name, _ in self._calls} - {function}
        return [accesses for function, accesses in found.items() if function not in called]

    def _note_names(self, text: str) -> None:
        pending = [text]
        while pending:
            names = set(_SYMBOL.findall(pending.pop())) - self.named
            fresh = set(filter(self._text, names))
            self.named |= fresh
            pending += (self._text(name) or "" for name in self._variables.keys() & fresh)

    def call(self, name: str, arguments: tuple[_Taint, ...], depth: int) -> _Taint:
        """The variables that the function's result may point into."""
        if (name, arguments) not in self._calls:
            self._calls[name, arguments] = frozenset()  # What a recursive call sees.
            text = self._text(name) if depth < _MAX_CALL_DEPTH else None
            if text is None:
                self.found.record(frozenset().union(*arguments), Access.UNTRACED)
            else:
                self._calls[name, arguments] = self._run(text, arguments, depth)
        return self._calls[name, arguments]

    def _run(self, text: str, arguments: tuple[_Taint, ...], depth: int) -> _Taint:
        header, _, body = _COMMENT_OR_DIRECTIVE.sub("", text).partition("{")
        parameters = re.findall(r"([\w$]+)(?:\[\d*\])?\s*[,)]", header)
        taint: _State = defaultdict(frozenset, zip(parameters, arguments, strict=False))
        taint.update((name, frozenset([name])) for name in self._variables)
        statements = [m.groups() for s in body.split(";") if (m := _STATEMENT.match(s))]
        self._note_names(" ".join(operands for _, operands in statements))
        before = None
        while before != (before := sum(map(len, taint.values()))):
            passed: _State = defaultdict(frozenset)
            for opcode, operands in statements:
                self._execute(opcode, operands, taint, passed, depth)
        return taint[_RESULT]

    def _execute(
        self, opcode: str, operands: str, taint: _State, passed: _State, depth: int
    ) -> None:
        """`passed` holds the parameters of the call at hand, whose names every call reuses."""

        def taint_of(text: str) -> _Taint:
            return frozenset().union(*(taint.get(name, ()) for name in _NAME.findall(text)))

        operation = opcode.partition(".")[0]
        addresses = _ADDRESS.findall(operands)
        if operation == "call" and (call := _CALL.match(operands)):
            arguments = tuple(passed[name] for name in _NAME.findall(call["arguments"] or ""))
            self.calls_a_pointer |= call["callee"].startswith("%")
            result = self.call(call["callee"], arguments, depth + 1)
            passed.clear()
            passed[(call["result"] or "").strip()] = result
        elif ".param" in opcode and addresses and operation == "ld":
            for register in _NAME.findall(operands.partition("[")[0]):
                taint[register] |= passed[addresses[0]] | taint[addresses[0]]
        elif ".param" in opcode and addresses and operation == "st":
            holder = taint if addresses[0] == _RESULT else passed
            holder[addresses[0]] |= taint_of(operands.partition("]")[2])
        elif addresses:
            if operation in ("atom", "red"):
                self.found.record(taint_of(addresses[0]), Access.READ)
            if operation in ("st", "atom", "red"):
                self.found.record(taint_of(addresses[0]), Access.WRITE)
                self.found.record(taint_of(operands.partition("]")[2]), Access.UNTRACED)
            elif operation in ("ld", "ldu") or (operation == "cp" and ".bulk" not in opcode):
                self._load(opcode, operands, taint_of(addresses[-1]), taint)
            elif operation not in _ACCESS_NOTHING:
                self.found.record(taint_of(" ".join(addresses)), Access.UNTRACED)
        elif operation in _CARRY_POINTERS or operation in ("mad", "sub"):
            results, _, sources = operands.partition("}" if operands.startswith("{") else ",")
            if operation == "mad":
                sources = sources.rpartition(",")[2]
            elif operation == "sub":  # The difference of two pointers is not one.
                minuend, _, subtrahend = sources.partition(",")
                sources = "" if taint_of(subtrahend) else minuend
            if carried := taint_of(sources):
                for register in _NAME.findall(results):
                    taint[register] |= carried

    def _load(self, opcode: str, operands: str, source: _Taint, taint: _State) -> None:
        self.found.record(source, Access.READ)
        pointers = (name for name in source if self._variables[name].size == POINTER_BYTES)
        if pointees := frozenset[str]().union(*map(self.pointees, pointers)):
            if opcode.endswith("64"):
                taint[operands.partition(",")[0].strip()] |= pointees
            else:
                self.found.record(pointees, Access.UNTRACED)
