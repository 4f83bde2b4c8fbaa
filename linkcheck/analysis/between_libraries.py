"""Private variables whose copies get mixed up only when two libraries are loaded together."""

from collections.abc import Iterator
from dataclasses import replace

from linkcheck.analysis.conflicts import Cause, Conflict, Verdict, conflicts, judge, verdicts
from linkcheck.analysis.libraries import Pair, libraries, pairs
from linkcheck.analysis.routes import routes
from linkcheck.analysis.sides import Risk
from linkcheck.model.binary import Binary
from linkcheck.model.rule import Context


def verdicts_between(context: Context) -> Iterator[tuple[Pair, Verdict]]:
    """The second of each pair is the one that suffers. A variable has one verdict in a library."""
    reported = set()
    for pair in sorted(pairs(libraries(context)), key=lambda pair: not pair.is_dependency):
        for symbol in shared_state(pair):
            for order in pair.orders:
                if (order.second, symbol) not in reported and (verdict := _judge(order, symbol)):
                    reported.add((order.second, symbol))
                    yield order, verdict
                    break


def verdicts_within(binary: Binary, cause: Cause, context: Context) -> Iterator[Verdict]:
    """The binary's own. If another library's exports can hide an error, load order decides."""
    for verdict in (verdict for verdict in verdicts(binary) if verdict.cause is cause):
        if verdict.risk is Risk.CERTAIN and _can_be_hidden(verdict, binary, context):
            yield replace(verdict, conflicts=[c.at_most(Risk.LIKELY) for c in verdict.conflicts])
        else:
            yield verdict


def _can_be_hidden(verdict: Verdict, binary: Binary, context: Context) -> bool:
    """Not by another build of the library, after which none of this one's code would run at all."""
    symbol, files = verdict.symbol, {route.file for route in verdict.routes if route.is_certain}
    sharers = tuple(other for other in context.binaries if symbol in other.private_variables)
    orders = (order for pair in pairs(libraries(Context(sharers))) for order in pair.orders)
    earlier = (o.first.binary for o in orders if o.second.binary is binary and not o.is_kept_apart)
    return any(
        all(conflict.risk < Risk.CERTAIN for conflict in conflicts(symbol, first, binary))
        and files <= {route.file for route in routes(symbol, first, binary) if route.is_certain}
        for first in earlier
    )


def shared_state(pair: Pair) -> list[str]:
    """The private variables of which each has its own, and that the program could change."""
    ours, theirs = pair.first.binary.private_variables, pair.second.binary.private_variables
    return sorted(s for s in ours.keys() & theirs.keys() if not theirs[s][0].is_read_only)


def _judge(pair: Pair, symbol: str) -> Verdict | None:
    first, second = pair.first.binary, pair.second.binary
    theirs = frozenset(second.modules)

    def crosses(conflict: Conflict) -> bool:
        return any(r.file in theirs and not r.place <= theirs for r in conflict.routes)

    def is_left_empty(conflict: Conflict) -> bool:
        """Each library may well keep its own state, but not one that only the other writes."""
        written, read, _ = conflict
        is_apart = read.place <= theirs and written.place.isdisjoint(theirs)
        return is_apart and read.starts_as_zeros and not read.writes

    found = conflicts(symbol, first, second)
    crossing = [c for c in found if crosses(c) and c.risk > Risk.NONE_TODAY]
    if crossing and pair.is_kept_apart:
        return None
    is_known = any(v.symbol == symbol and v.risk >= Risk.LIKELY for v in verdicts(second))
    left_empty = [
        conflict.at_most(Risk.UNKNOWN) if conflict.read.may_write else conflict
        for conflict in filter(is_left_empty, () if is_known else found)
    ]
    every = crossing or left_empty
    limit = Risk.CERTAIN if crossing and pair.is_dependency else Risk.LIKELY
    verdict = judge(symbol, (c.at_most(limit) for c in every))
    cause = Cause.OTHER_LIBRARY if crossing else Cause.SEPARATE_COPIES
    return verdict and replace(verdict, cause=cause)
