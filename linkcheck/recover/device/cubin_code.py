"""Which of a cubin's kernels use which of its variables. Only the machine code says."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from linkcheck.formats.cubin import Cubin, Target
from linkcheck.formats.line_table import first_line
from linkcheck.formats.region import as_malformed
from linkcheck.formats.roster import ByKernel
from linkcheck.isa import sass
from linkcheck.model.device import Access, Architecture, Fingerprint, Image, Space, Variable
from linkcheck.model.places import Location
from linkcheck.recover.device.constant_scan import scan
from linkcheck.recover.device.digests import Repeated, digests
from linkcheck.recover.device.empty_kernels import empty_kernels
from linkcheck.recover.device.failing_kernels import failing_kernels
from linkcheck.recover.device.sass_constants import indexed_constants
from linkcheck.recover.device.sass_fingerprint import fingerprint
from linkcheck.recover.device.sass_pointers import trace_pointers
from linkcheck.recover.device.uses import SOME_CONSTANT, Accesses, Uses, word_of


class CubinIndex(NamedTuple):
    """What is kept of a cubin, whose buffer is about to be reused."""

    uses: Uses
    kernels: ByKernel[int]  # Each one's section.
    escapes: frozenset[Target]  # Functions that other modules can call, and pointers.
    has_lines: bool


def read(
    cubin: Cubin, architecture: Architecture, repeated: Repeated
) -> tuple[Image, CubinIndex | None]:
    """Overwrites parts of the cubin's code, so its buffer must be dropped afterwards."""
    sm = cubin.sm
    variables = {placed.variable.name: placed.variable for placed in cubin.variables.values()}
    has_code = bool(cubin.roster.names or cubin.weak_functions)
    index, problem, digested = None, None, {}
    if has_code and sm > sass.NEWEST_SM:
        problem = f"machine code is decoded from sm_{sass.OLDEST_SM} to sm_{sass.NEWEST_SM} only"
    else:
        reads = scan(cubin)
        uses = Uses(cubin, reads)
        # Older code is not decoded, so its uses are known only if there is nothing to use.
        if sm >= sass.OLDEST_SM or not (has_code and variables):
            escapes = frozenset[Target]([*cubin.visible_functions.values(), *cubin.pointers])
            sections = ByKernel(cubin.roster, cubin.kernel_sections.tolist(), 0)
            index = CubinIndex(uses, sections, escapes, cubin.has_lines)
        if compared := repeated.among(cubin) | cubin.weak_functions:
            digested = digests(cubin, reads, uses, compared)
    image = Image(
        architecture=architecture,
        toolkit=cubin.toolkit,
        kernels=cubin.roster.members,
        variables=variables,
        problem=problem,
        static_shared_memory=cubin.by_kernel(cubin.shared_bytes, 0),
        parameters=cubin.by_kernel(cubin.attributes.parameters, ()),
        launch_bounds=cubin.by_kernel(cubin.attributes.launch_bounds, 0),
        registers=cubin.by_kernel(cubin.attributes.registers, 0),
        empty_kernels=empty_kernels(cubin) if sm <= sass.NEWEST_SM else {},
        failing_kernels=failing_kernels(cubin) if sass.OLDEST_SM <= sm <= sass.NEWEST_SM else {},
        weak_functions=frozenset(cubin.weak_functions),
        digests=digested,
        is_debug=cubin.is_debug,
    )
    return image, index


class CubinCode:
    def __init__(
        self, index: CubinIndex, variables: Mapping[str, Variable], reopen: Callable[[], Cubin]
    ) -> None:
        self._uses, self._kernels, self._escapes, self._has_lines = index
        self._variables, self._reopen = variables, reopen
        constants = list(filter(self._is_constant, variables))
        self._only_constant = constants[0] if len(constants) == 1 else None
        self._users: dict[str, frozenset[str]] = {}
        self._holders: dict[str, frozenset[str]] = {}
        self._accesses: dict[tuple[str, bool], Accesses] = {}

    def users(self, variable: str) -> frozenset[str]:
        if variable not in self._users:
            leading = self._uses.leading_to(variable)
            if variable == self._only_constant or self._only_constant in leading:
                leading |= self._uses.leading_to(SOME_CONSTANT)
            kernels = self._kernels.where(leading.__contains__) if leading else ()
            self._users[variable] = frozenset(kernels)
        return self._users[variable]

    def possible_users(self, variable: str) -> frozenset[str]:
        if not any(map(self._is_constant, [variable, *self.holders(variable)])):
            return frozenset()
        return (self.users(SOME_CONSTANT) | self.users(word_of(variable))) - self.users(variable)

    def access(self, kernel: str, variable: str) -> Access:
        if self._is_constant(variable):
            return self._constant_access(kernel, variable)
        found = Access.NONE
        if kernel in self.users(variable):
            found = self._trace(kernel, constants=False).get(variable, Access.UNTRACED)
        tables = filter(self._is_constant, self.holders(variable))
        is_held = any(self._constant_access(kernel, table) is not Access.NONE for table in tables)
        return max(found, Access.UNTRACED) if is_held else found

    def _constant_access(self, kernel: str, variable: str) -> Access:
        if kernel in self.users(variable):
            return Access.READ  # Device code cannot write it.
        found = Access.POSSIBLE if kernel in self.users(word_of(variable)) else Access.NONE
        if kernel in self.users(SOME_CONSTANT):
            found = max(found, self._trace(kernel, constants=True).get(variable, Access.NONE))
        return found

    def reads_first(self, kernel: str, variable: str) -> bool:
        return variable in self._trace(kernel, constants=False).read_first

    @as_malformed()
    def surely_reaches(self, kernel: str, variable: str) -> bool:
        """A kernel that calls a pointer gets a copy of every function whose address is taken."""
        cubin = self._reopen()
        section = cubin.kernels[kernel]
        calls = sass.find(cubin.elf.data(section), cubin.sm, [sass.CALL_ABS, sass.CALL_REL])
        calls_a_pointer = any(call.form != sass.B_IMMEDIATE for _, call in calls)
        subroutines = cubin.subroutines(section)
        if not (calls_a_pointer and len(subroutines) > 1 and (reads := scan(cubin))):
            return True
        is_in_the_body = reads.position < cubin.elf.extent(section)[0] + subroutines[0]
        return section in Uses(cubin, reads.where(is_in_the_body)).naming(variable)

    def holders(self, variable: str) -> frozenset[str]:
        if variable not in self._holders:
            leading = self._uses.leading_to(variable)
            self._holders[variable] = frozenset(t for t in leading if isinstance(t, str))
        return self._holders[variable]

    def is_exposed(self, variable: str) -> bool:
        targets = [variable, SOME_CONSTANT] if self._is_constant(variable) else [variable]
        return any(not self._escapes.isdisjoint(self._uses.leading_to(t)) for t in targets)

    def entry_points(self, kernel: str, variable: str, functions: frozenset[str]) -> frozenset[str]:
        cubin = self._reopen()
        stops = {at: name for name, at in cubin.weak_functions.items() if name in functions}
        reached = self._uses.reached_from(cubin.kernels[kernel], stops)
        leading = reached & self._uses.leading_to(variable)
        found = [name for at, name in stops.items() if at in leading]
        return frozenset([*found, kernel] if variable in reached or not found else found)

    @as_malformed()
    def fingerprint(self, function: str) -> Fingerprint:
        cubin = self._reopen()
        return fingerprint(cubin, self._uses.with_callees(_section(cubin, function)))

    def location(self, function: str) -> Location | None:
        if not self._has_lines:
            return None
        cubin = self._reopen()
        return first_line(cubin, _section(cubin, function))

    def _is_constant(self, variable: str) -> bool:
        return variable in self._variables and self._variables[variable].space is Space.CONSTANT

    @as_malformed()
    def _trace(self, kernel: str, *, constants: bool) -> Accesses:
        if (kernel, constants) not in self._accesses:
            cubin = self._reopen()
            section = cubin.kernels[kernel]
            reached = self._uses.reached_from(section)
            if constants:
                functions = reached.intersection(self._uses.naming(SOME_CONSTANT))
                found = indexed_constants(cubin, [f for f in functions if isinstance(f, int)])
            else:
                found = trace_pointers(cubin, section, reached)
            self._accesses[kernel, constants] = found
        return self._accesses[kernel, constants]


def _section(cubin: Cubin, function: str) -> int:
    return cubin.kernels.get(function) or cubin.weak_functions[function]
