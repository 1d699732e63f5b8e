"""A budget is an amount of learning. This is what it comes to in time."""

from napari_slimseg.training.recipes import Recipe

# Reading a case, running a second stage on it and judging by it take as long as learning so many samples.
_SAMPLES_A_CASE = {"scan": 50, "photo": 1}
_VALIDATING = 1.1
_LONGEST_IN_SECONDS, _LONGEST_IN_MINUTES = 100, 100


def expected_seconds(recipe: Recipe, cases: int, seconds_a_step: float) -> float:
    assert recipe.steps
    return seconds_a_step * (_VALIDATING * recipe.steps + cases * _SAMPLES_A_CASE[recipe.kind] / recipe.batch)


def duration_text(seconds: float) -> str:
    if seconds < _LONGEST_IN_SECONDS:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 60 * _LONGEST_IN_MINUTES else f"{seconds / 3600:.1f} h"
