"""From estimated variances to a 95% interval or a p-value, by Student's t."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from scipy.special import chdtri, stdtr, stdtrit

Interval = tuple[float, float]

# Two or three seeds often agree by chance, and Satterthwaite's rule then takes their variance for known: it gives up to
# 18% of false alarms. Applied to this upper confidence bound of the variance, it gives up to 6%.
_BOUND_CONFIDENCE = 0.85
_NORMAL_REACH = 1.959964
_NORMAL_ERRORS_VARIATION = math.sqrt(math.pi / 2 - 1)  # the deviation of their size, over its mean
_ROUNDING = 1e-12


class Variance(NamedTuple):
    estimate: float
    degrees: float  # of freedom
    bound: float  # what it counts for in the degrees of freedom of a sum


def excess(variance: float, degrees: int, counted: float) -> Variance:
    """What a variance between a few values adds to the part of it that is counted elsewhere."""
    bound = variance * degrees / chdtri(degrees, _BOUND_CONFIDENCE)
    return Variance(max(0, variance - counted), degrees, max(0, bound - counted))


@dataclass(frozen=True)
class Uncertainty:
    variance: float
    degrees: float

    @classmethod
    def of_sum(cls, parts: Sequence[Variance]) -> Self:
        """With Satterthwaite's degrees of freedom, by the estimates or by their bounds, whichever are fewer."""
        estimates, degrees, bounds = zip(*parts, strict=True)
        if (variance := sum(estimates)) < _ROUNDING**2:
            return cls(variance, degrees[0])
        by_each = (
            sum(values) ** 2 / sum(value**2 / own for value, own in zip(values, degrees, strict=True))
            for values in (estimates, bounds)
        )
        return cls(variance, min(by_each))

    def at_least(self, variance: float) -> Self:
        return replace(self, variance=max(self.variance, variance))

    @property
    def reach(self) -> float:
        """Half the width of a symmetric interval."""
        return float(stdtrit(self.degrees, 0.975)) * math.sqrt(self.variance)

    def p_value(self, difference: float) -> float:
        if abs(difference) < _ROUNDING:
            return 1.0
        return float(2 * stdtr(self.degrees, -abs(difference) / math.sqrt(self.variance)))


def bounded_interval(
    score: float, uncertainty: Uncertainty, limits: Interval, rows: float, dialogues: float
) -> Interval | None:
    """The symmetric interval, lengthened on the side away from the measure's nearer limit, where scores vary more."""
    lowest, highest = limits
    if math.isinf(highest):
        skewed = _of_error(score, uncertainty, rows)
    elif limits == (-1, 1):
        skewed = _of_correlation(score, uncertainty, rows)
    else:
        skewed = _of_share(score, uncertainty, limits, rows, dialogues)
    if skewed is None:
        return None
    low, high = min(skewed[0], score - uncertainty.reach), max(skewed[1], score + uncertainty.reach)
    return min(score, max(lowest, low)), max(score, min(highest, high))


def _of_share(score: float, uncertainty: Uncertainty, limits: Interval, rows: float, dialogues: float) -> Interval:
    """Wilson's, for as many independent rows as would give this variance (Korn and Graubard 1998)."""
    lowest, span = limits[0], limits[1] - limits[0]
    share = min(1, max(0, (score - lowest) / span))
    spread = share * (1 - share)
    # A few errors cannot show whether errors come by the dialogue, so one more is imagined that does.
    squared_reach = max((uncertainty.reach / span) ** 2, _NORMAL_REACH**2 / rows / dialogues)
    pull = max(squared_reach / (spread + 1 / rows), _NORMAL_REACH**2 / rows)  # Wilson's z² / n
    centre, reach = share + pull / 2, math.sqrt(pull * spread + pull**2 / 4)
    return lowest + span * (centre - reach) / (1 + pull), lowest + span * (centre + reach) / (1 + pull)


def _of_correlation(score: float, uncertainty: Uncertainty, rows: float) -> Interval | None:
    """On Fisher's scale, and no narrower than for independent rows."""
    if rows < 3.5 or abs(score) > 1 - _ROUNDING:
        return None
    reach = max(uncertainty.reach / (1 - score**2), _NORMAL_REACH / math.sqrt(rows - 3))
    return math.tanh(math.atanh(score) - reach), math.tanh(math.atanh(score) + reach)


def _of_error(score: float, uncertainty: Uncertainty, rows: float) -> Interval | None:
    """On the scale of logarithms, and no narrower than for independent, normal errors."""
    if score <= 0:
        return None
    reach = max(uncertainty.reach / score, _NORMAL_REACH * _NORMAL_ERRORS_VARIATION / math.sqrt(rows))
    return score * math.exp(-reach), score * math.exp(reach)
