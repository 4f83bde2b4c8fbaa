"""Which source file each function came from, where the landmarks leave a choice of two.

A linker keeps each object's code together, so one cut divides the functions between two landmarks.
Two things show where. A `static` function belongs to the file of its users, and an inline one is
kept from the first file that uses it: either way it lies in the file of its first user. And an
ordinary function seldom comes before its file's first landmark.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby

from linkcheck.model.graph import reachable
from linkcheck.model.host import Binding, CallGraph

# What it costs to go against each sign. Without symbols a table's bounds are only a guess.
_DIRECT_USE, _EARLY_ORDINARY_FUNCTION, _USE_OF_A_TABLE = 2, 2, 1


def place(
    calls: CallGraph, users: Mapping[int, Collection[int]], origins: Mapping[int, Sequence[int]]
) -> dict[int, int]:
    """The wrapper of each function that has `origins`. `users` has words of tables too."""
    placed = {function: wrappers[0] for function, wrappers in origins.items() if wrappers}
    ordinary = {f for f in placed if calls.function(f).binding is Binding.STRONG}
    ties = defaultdict(list)
    for function, user in _first_users(calls, users, placed):
        if function not in ordinary:
            weight = _DIRECT_USE if user in users[function] else _USE_OF_A_TABLE
            ties[function].append((user, weight))
            ties[user].append((function, weight))

    def cost_of_moving(function: int, later: int) -> int:
        torn = sum(weight for other, weight in ties[function] if placed[other] == placed[function])
        mended = sum(weight for other, weight in ties[function] if placed[other] == later)
        return torn - mended + _EARLY_ORDINARY_FUNCTION * (function in ordinary)

    for (earlier, later), run in groupby(sorted(placed), lambda f: (origins[f][0], origins[f][-1])):
        if earlier != later:
            between, costs = list(run)[::-1], [0]
            for function in between:
                costs.append(costs[-1] + cost_of_moving(function, later))
                placed[function] = later
            # Inline functions come last in a file's code, so a draw goes to the earlier file.
            placed |= dict.fromkeys(between[costs.index(min(costs)) :], earlier)
    return placed


def _first_users(
    calls: CallGraph, users: Mapping[int, Collection[int]], placed: Mapping[int, int]
) -> Iterator[tuple[int, int]]:
    """Whoever uses a table uses the functions in it."""
    tables = {word: of_word for word, of_word in users.items() if calls.is_data(word)}

    def first(among: Collection[int | None]) -> int | None:
        functions = (user for user in among if user is not None and user in placed)
        return min(functions, key=lambda function: (placed[function], function), default=None)

    @cache
    def through(word: int) -> int | None:
        return first(reachable(tables, word))

    for function in placed:
        own = {through(user) if user in tables else user for user in users[function]}
        if (user := first(own - {function})) is not None:
            yield function, user
