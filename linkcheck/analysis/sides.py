"""The routes to one place, taken together: one side of a conflict."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from linkcheck.analysis.accessors import Accessor, Place
from linkcheck.analysis.routes import Intent, Route
from linkcheck.model import names
from linkcheck.model.device import Access, Variable
from linkcheck.model.grouping import group_by


class Risk(IntEnum):
    NONE_TODAY = 0  # Everything is merged alike, so all use one copy.
    UNKNOWN = 1  # It depends on something that was not followed.
    LIKELY = 2  # Wrong in some link orders or runs, or unless the program means it.
    CERTAIN = 3


def is_write(route: Route) -> bool:
    return route.accessor.access is Access.WRITE


def is_read(route: Route) -> bool:
    return route.accessor.may_read


def is_by_kernel(route: Route) -> bool:
    return route.accessor.kernel is not None


def is_through_merged_helper(route: Route) -> bool:
    """Or through one that may well be merged."""
    least = Intent.UNKNOWN if route.helper and route.helper.is_called_at_home else Intent.LIKELY
    return route.helper is not None and route.intent >= least


def job(route: Route) -> object:
    """What the instantiations of a kernel template have in common, if they do the same."""
    accessor = route.accessor
    return (names.template_name(accessor.kernel), accessor.access) if accessor.kernel else accessor


@dataclass(frozen=True)
class Side:
    routes: Sequence[Route]

    @property
    def place(self) -> Place:
        return self.routes[0].place

    @property
    def variable(self) -> Variable:
        return self.routes[0].accessor.copy.variable

    @cached_property
    def intent(self) -> Intent:
        return max(route.intent for route in self.routes)

    @cached_property
    def jobs(self) -> frozenset[object]:
        return frozenset(map(job, self.routes))

    @cached_property
    def has_merged_helper(self) -> bool:
        return any(map(is_through_merged_helper, self.routes))

    @cached_property
    def has_kernels(self) -> bool:
        return any(map(is_by_kernel, self.routes))

    @cached_property
    def writes(self) -> bool:
        return any(map(is_write, self.routes))

    @cached_property
    def sets(self) -> bool:
        """Whether a write gives it a value, whatever it held before."""
        return not all(writer.updates for writer in self._writers)

    @cached_property
    def updates(self) -> bool:
        return any(writer.updates for writer in self._writers)

    @property
    def _writers(self) -> Iterable[Accessor]:
        """One for each job."""
        return {job(route): route.accessor for route in filter(is_write, self.routes)}.values()

    @cached_property
    def is_downloaded(self) -> bool:
        on_host = (route.accessor for route in self.routes if not is_by_kernel(route))
        return any(a.access is Access.READ and not a.only_fetches for a in on_host)

    @cached_property
    def is_left_to_kernels(self) -> bool:
        """Kernels write it, and nothing else is done with it."""
        return self.surely(is_by_kernel) and not (self.may_read or self.host_may_write)

    @cached_property
    def reads(self) -> bool:
        return any(route.accessor.access is Access.READ for route in self.routes)

    @cached_property
    def may_write(self) -> bool:
        return any(route.accessor.may_write for route in self.routes)

    @cached_property
    def host_may_write(self) -> bool:
        return any(route.accessor.may_write and not is_by_kernel(route) for route in self.routes)

    @cached_property
    def may_read(self) -> bool:
        return any(map(is_read, self.routes))

    @cached_property
    def starts_as_zeros(self) -> bool:
        """One byte of zeros may be an empty object, whose address is all there is to it."""
        return self.variable.starts_zero and self.variable.size > 1

    @cached_property
    def is_self_contained(self) -> bool:
        """Whether one of its jobs can consume what another wrote, which works on any copy."""
        jobs = {job(route) for route in self.routes if not route.accessor.only_fetches}
        return self.may_write and self.may_read and len(jobs) > 1

    @cached_property
    def write_risk(self) -> Risk:
        """The most that can be held against a write here that goes astray."""
        if self.writes:
            return Risk.CERTAIN
        # Zeros are there to be overwritten, and the host has little other use for an address.
        return Risk.LIKELY if self.starts_as_zeros or self.host_may_write else Risk.UNKNOWN

    def surely(self, does: Callable[[Route], bool], intent: Intent = Intent.ORDINARY) -> bool:
        """Whether a route that is known to run does so, with at least this intent."""
        return any(does(r) and r.is_certain and r.intent >= intent for r in self.routes)

    def has_declaration_of(self, other: "Side") -> bool:
        """False for a namesake."""
        one, two = self.variable, other.variable
        return (one.size, one.space, one.contents) == (two.size, two.space, two.contents)


def sides(routes: Iterable[Route]) -> Mapping[Place, Side]:
    return {place: Side(same) for place, same in group_by(routes, lambda r: r.place).items()}
