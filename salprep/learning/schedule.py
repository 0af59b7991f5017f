"""Learning rate schedules. Each returns the factor that multiplies the base learning rate."""

WARMUP_FRACTION = 0.05


def compute_warmup_decay_factor(step: int, step_count: int) -> float:
    """Return the factor at `step` of a linear warm-up and a linear decay to 0 at `step_count`."""
    return min((step + 1) / (WARMUP_FRACTION * step_count), 1 - step / step_count)


def compute_halving_factor(step: int, interval: int) -> float:
    """Return the factor at `step` of a schedule that halves after every `interval` steps."""
    return 0.5 ** (step // interval)
