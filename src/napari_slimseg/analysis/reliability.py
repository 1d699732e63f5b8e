"""How well two raters' sizes agree over many cases."""

import math

import numpy as np
from numpy.typing import ArrayLike

_Z_95 = 1.96


def intraclass_correlation(ratings: ArrayLike) -> float:
    """ICC(2,1) of Shrout and Fleiss: two-way random effects, absolute agreement, a single rater.

    `ratings` has a row for each case and a column for each rater. NaN for one case, or if all ratings are equal.
    """
    table = np.asarray(ratings, float)
    if len(table) < 2:
        return math.nan
    cases, raters = table.shape
    by_case, by_rater = table.mean(1, keepdims=True), table.mean(0, keepdims=True)
    between_cases, between_raters = raters * by_case.var(ddof=1), cases * by_rater.var(ddof=1)
    error = np.square(table - by_case - by_rater + table.mean()).sum() / ((cases - 1) * (raters - 1))
    total = between_cases + (raters - 1) * error + raters * (between_raters - error) / cases
    return float((between_cases - error) / total) if total > 0 else math.nan


def limits_of_agreement(pairs: ArrayLike) -> tuple[float, float, float]:
    """Bland and Altman's bias and 95% limits: the second less the first, in percent of their mean, which is not 0."""
    first, second = np.asarray(pairs, float).reshape(-1, 2).T
    differences = 200 * (second - first) / (first + second)
    bias = float(differences.mean()) if len(differences) else math.nan
    spread = _Z_95 * float(differences.std(ddof=1)) if len(differences) > 1 else math.nan
    return bias, bias - spread, bias + spread
