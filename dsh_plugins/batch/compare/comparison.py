"""Works out how each variant did, and how it differs from the first one, the baseline."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from dsh_plugins.batch.compare.significance import p_value, wilson_interval
from dsh_plugins.batch.results import Key, Score, total_cost

ALPHA = 0.05
MEASURES: dict[str, Callable[[Score], float | None]] = {
    "pass rate": lambda score: score.passed,
    "cost": lambda score: score.cost,
    "steps": lambda score: score.steps,
    "time": lambda score: score.time,
}


class Standing(NamedTuple):
    """The results of one variant."""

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
        """The cost of all runs, the failed ones too, divided by the number that passed."""
        cost = total_cost(self.scores)
        return cost / self.passes if cost is not None and self.passes else None

    @property
    def cache_hit_rate(self) -> float | None:
        sent = sum(score.input_tokens for score in self.scores)
        return sum(score.cached_tokens for score in self.scores) / sent if sent else None

    def values(self, measure: str) -> list[float]:
        """Return a measure for each run, or nothing if it is unknown for any."""
        known = [value for value in map(MEASURES[measure], self.scores) if value is not None]
        return known if len(known) == len(self.scores) else []


class Difference(NamedTuple):
    variant: str
    measure: str
    change: float
    """By how much the mean for a run is higher than the baseline's."""
    p: float
    """The p-value, corrected for the number of variants that are compared with the baseline."""

    @property
    def is_noise(self) -> bool:
        return self.p >= ALPHA


class Comparison(NamedTuple):
    standings: Sequence[Standing]
    ids: Sequence[str]
    """The task of each score, in the order of every standing's `scores`."""
    differences: Sequence[Difference]
    unmatched: int
    """How many runs were left out, because another variant lacks their counterpart."""
    unchecked: int
    """How many tasks have no `verify`."""


def compare(names: Sequence[str], scores: Mapping[Key, Score], unchecked: int) -> Comparison | None:
    """Compare the runs that every variant has done, so that all are judged on the same tasks."""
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
