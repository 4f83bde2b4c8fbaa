"""The random choices that make one program."""

from dataclasses import dataclass, field
from random import Random

# From this seed on, rare choices are far commoner, so that several of them meet in one program.
_EVENED_FROM = 1_000_000


@dataclass(frozen=True)
class Choices:
    """Each choice follows from the seed and its own name, so a new one disturbs no other."""

    seed: int
    prefix: str = ""
    made: dict = field(default_factory=dict)

    def within(self, scope):
        return Choices(self.seed, f"{self.prefix}{scope}.", self.made)

    def pick(self, name, options):
        """One of `options`, which may map each to its weight."""
        weights = list(map(self._evened, options.values())) if isinstance(options, dict) else None
        return self._note(name, self._random(name).choices(list(options), weights)[0])

    def chance(self, name, probability):
        yes, no = self._evened(probability), self._evened(1 - probability)
        return self._note(name, self._random(name).random() * (yes + no) < yes)

    def shuffled(self, name, items):
        return self._note(name, self._random(name).sample(items, len(items)))

    def features(self):
        """What was chosen, a line for each scope."""
        scopes = {}
        for path, value in self.made.items():
            scope, _, name = path.rpartition(".")
            if value:
                text = ",".join(value) if isinstance(value, list) else value
                scopes.setdefault(scope, []).append(name if value is True else f"{name}={text}")
        return [f"{scope or 'program'}: {'; '.join(made)}" for scope, made in scopes.items()]

    def _evened(self, weight):
        return weight**0.4 if self.seed >= _EVENED_FROM else weight

    def _random(self, name):
        return Random(f"{self.seed} {self.prefix}{name}")

    def _note(self, name, value):
        self.made[self.prefix + name] = value
        return value
