"""What the results say about each variant, and about its differences from the first."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from dsh_plugins.batch.results import Key, Score, total_cost
from dsh_plugins.batch.significance import p_value, wilson_interval

ALPHA = 0.05
MEASURES: dict[str, Callable[[Score], float | None]] = {
    "pass rate": lambda score: score.passed,
    "cost": lambda score: score.cost,
    "steps": lambda score: score.steps,
    "time": lambda score: score.time,
}


class Standing(NamedTuple):
    name: str
    scores: Sequence[Score]

    @property
    def passes(self) -> int:
        return sum(score.passed for score in self.scores)

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.passes, len(self.scores))

    @property
    def cost_per_pass(self) -> float | None:
        """Failed runs are paid for too."""
        cost = total_cost(self.scores)
        return cost / self.passes if cost is not None and self.passes else None

    @property
    def cache_hit_rate(self) -> float | None:
        sent = sum(score.input_tokens for score in self.scores)
        return sum(score.cached_tokens for score in self.scores) / sent if sent else None

    def values(self, measure: str) -> list[float]:
        """One for each run, or none if any is unknown."""
        known = [value for value in map(MEASURES[measure], self.scores) if value is not None]
        return known if len(known) == len(self.scores) else []


class Difference(NamedTuple):
    variant: str
    measure: str
    change: float
    """Of the mean for a run."""
    p: float
    """Corrected for the number of variants that are held against the baseline."""

    @property
    def is_noise(self) -> bool:
        return self.p >= ALPHA


class Comparison(NamedTuple):
    standings: Sequence[Standing]
    ids: Sequence[str]
    """The task of each place in a standing's scores."""
    differences: Sequence[Difference]
    unmatched: int
    unchecked: int
    """The tasks without `verify`."""


def compare(names: Sequence[str], scores: Mapping[Key, Score], unchecked: int) -> Comparison | None:
    """Only what has run under every variant counts, so that each is judged on the same tasks."""
    rounds = sorted({(key.id, key.repeat) for key in scores})
    rounds = [(id, n) for id, n in rounds if all(Key(id, name, n) in scores for name in names)]
    if not rounds:
        return None
    standings = [Standing(name, [scores[Key(id, name, n)] for id, n in rounds]) for name in names]
    baseline, *others = standings
    differences = []
    for other in others:
        for measure in MEASURES:
            if (old := baseline.values(measure)) and (new := other.values(measure)):
                changes = [after - before for before, after in zip(old, new, strict=True)]
                p = min(1, p_value(changes) * len(others))
                differences.append(Difference(other.name, measure, fmean(changes), p))
    unmatched = len(scores) - len(rounds) * len(names)
    return Comparison(standings, [id for id, _ in rounds], differences, unmatched, unchecked)
