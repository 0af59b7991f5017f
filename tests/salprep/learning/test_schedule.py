"""The learning rate schedules."""

import pytest

from salprep.learning.schedule import compute_halving_factor, compute_warmup_decay_factor


@pytest.mark.parametrize(
    ("step", "expected"), [(0, 0.2), (3, 0.8), (4, 0.96), (50, 0.5), (99, 0.01)]
)
def test_compute_warmup_decay_factor_rises_then_falls_linearly(step, expected):
    assert compute_warmup_decay_factor(step, step_count=100) == pytest.approx(expected)


@pytest.mark.parametrize(("step", "expected"), [(0, 1), (9, 1), (10, 0.5), (20, 0.25)])
def test_compute_halving_factor_halves_after_each_interval(step, expected):
    assert compute_halving_factor(step, interval=10) == expected
