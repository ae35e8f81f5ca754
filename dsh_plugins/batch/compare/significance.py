"""Estimates how much of a measured difference may be chance."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)
_MAX_SUMS = 5000
_MAX_DIFFERENCES = 1000


def wilson_interval(passes: int, runs: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for a rate. It has a width even if all pass or all fail."""
    middle = (passes + _Z**2 / 2) / (runs + _Z**2)
    reach = _Z * math.sqrt(passes * (runs - passes) / runs + _Z**2 / 4) / (runs + _Z**2)
    return max(0, middle - reach), min(1, middle + reach)


def p_value(differences: Sequence[float]) -> float:
    """Return the chance of a sum this far from 0, if each difference could have either sign.

    It is exact while there are few possible sums; for passes and failures, that is McNemar's
    test. Beyond that, the normal distribution approximates it.
    """
    seen = abs(math.fsum(differences))
    chances = {0.0: 1.0}
    for count, difference in enumerate(filter(None, differences)):
        if len(chances) > _MAX_SUMS or count > _MAX_DIFFERENCES:
            return 2 * NormalDist(0, math.hypot(*differences)).cdf(-seen)
        spread: defaultdict[float, float] = defaultdict(float)
        for total, chance in chances.items():
            spread[total + difference] += chance / 2
            spread[total - difference] += chance / 2
        chances = spread
    return min(1, sum(p for total, p in chances.items() if abs(total) >= seen * (1 - 1e-9)))
