"""The training loop of the detectors and the few-shot models."""

import math
import time
from collections.abc import Callable, Mapping
from typing import NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor
from tqdm import tqdm

from salprep.errors import DivergenceError
from salprep.learning.checkpoint import Checkpoint, Stateful
from salprep.runtime.progress import track_weighted_progress

# The ETA is measured after the first steps of each input shape, which compile kernels and capture
# CUDA graphs.
UNTIMED_STEPS_PER_SHAPE = 5
MIN_TIMED_STEP_COUNT = 10
MIN_ETA_SECONDS = 60  # A shorter training run prints no ETA.


class MetricsRecord(TypedDict):
    """One point of a learning curve."""

    step: int  # The number of completed steps.
    loss: float  # The mean since the previous record.
    val_accuracy: NotRequired[float]


class TrainingLoop:
    """Runs training steps, with checkpoints, metrics, progress and a check for divergence.

    Construction restores `components` and the random states if the checkpoint exists.

    Args:
        checkpoint: The checkpoint to resume from and to save to.
        components: Every object that a step modifies, by name.
        divergence_hint: The advice to add to the error if the loss is not finite.
        start_time: The `time.perf_counter()` value at which the job started. The default is now.
        final_components: The subset of `components` that the last checkpoint holds. The default
            is all of them.

    Attributes:
        global_step: The number of completed steps.
        history: The metrics that have been recorded so far.
        elapsed_seconds: The training time up to the latest checkpoint, over all resumptions.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        components: Mapping[str, Stateful],
        divergence_hint: str,
        start_time: float | None = None,
        final_components: Mapping[str, Stateful] | None = None,
    ) -> None:
        self.checkpoint = checkpoint
        self.components = components
        self.final_components = final_components or components
        self.divergence_hint = divergence_hint

        metadata = checkpoint.metadata
        self.global_step: int = metadata.get("global_step", 0)
        self.history: list[MetricsRecord] = metadata.get("history", [])
        self.elapsed_seconds: float = metadata.get("elapsed_seconds", 0.0)
        # The loss sum since the last record stays on the device, to avoid a device synchronization.
        self._loss_sum: Tensor | float = metadata.get("loss_sum", 0.0)
        self._start_time = time.perf_counter() if start_time is None else start_time
        self._start_time -= self.elapsed_seconds
        checkpoint.restore_state(components)

    def run_steps(
        self,
        train_step: Callable[[int], Tensor],
        step_count: int,
        record_interval: int,
        *,
        on_record: Callable[[list[MetricsRecord]], None] | None = None,
        checkpoint_interval: int = 1,
        step_costs: ArrayLike = 1,
        shape_count: int = 1,
    ) -> None:
        """Run the remaining steps, and save a checkpoint after the last one.

        Args:
            train_step: A function that runs the step of a given index and returns its loss.
            step_count: The total number of steps, including those already completed.
            record_interval: The number of steps between records. The last step is always recorded.
            on_record: A callback that receives `history` after each new record, and may add metrics
                to that record.
            checkpoint_interval: Checkpoints are saved only after multiples of this many steps.
            step_costs: The relative duration of each step, for the progress bar and the ETA.
            shape_count: The number of input shapes through which consecutive steps cycle.

        Raises:
            DivergenceError: If the loss becomes NaN or infinite.
        """
        remaining_costs = np.broadcast_to(step_costs, step_count)[self.global_step :]
        untimed_step_count = UNTIMED_STEPS_PER_SHAPE * shape_count
        timed_step_count = shape_count * math.ceil(MIN_TIMED_STEP_COUNT / shape_count)
        timed_steps = range(untimed_step_count, untimed_step_count + timed_step_count)
        timestamps = []
        for completed_count, _ in enumerate(track_weighted_progress("train", remaining_costs), 1):
            self._loss_sum = self._loss_sum + train_step(self.global_step)
            self.global_step += 1
            is_finished = self.global_step == step_count

            if completed_count in (timed_steps.start, timed_steps.stop):
                self._read_loss_sum()  # Waits for the device to finish the queued steps.
                timestamps.append(time.perf_counter())
            if completed_count == timed_steps.stop:
                _log_eta(timestamps[1] - timestamps[0], timed_steps, remaining_costs)
            if is_finished or self.global_step % record_interval == 0:
                self._record_metrics(on_record)
            can_save = self.global_step % checkpoint_interval == 0
            if is_finished or (can_save and self.checkpoint.is_due):
                self._save_checkpoint(is_finished)

    def _read_loss_sum(self) -> float:
        """Return the summed loss since the last record, or raise DivergenceError if not finite."""
        loss_sum = float(self._loss_sum)
        if not math.isfinite(loss_sum):
            raise DivergenceError(
                f"The loss became {loss_sum} by step {self.global_step}. {self.divergence_hint}"
            )
        return loss_sum

    def _record_metrics(self, on_record: Callable[[list[MetricsRecord]], None] | None) -> None:
        """Append the mean loss since the last record to `history`, call `on_record`, and print."""
        previous_step = self.history[-1]["step"] if self.history else 0
        mean_loss = self._read_loss_sum() / (self.global_step - previous_step)
        record = MetricsRecord(step=self.global_step, loss=round(mean_loss, 5))
        self._loss_sum = 0.0
        self.history.append(record)
        if on_record:
            on_record(self.history)
        print(", ".join(f"{name} {value}" for name, value in record.items()), flush=True)

    def _save_checkpoint(self, is_finished: bool) -> None:
        """Save the loop's progress with `components`, or `final_components` if `is_finished`."""
        loss_sum = self._read_loss_sum()
        self.elapsed_seconds = time.perf_counter() - self._start_time
        metadata = {
            "global_step": self.global_step,
            "history": self.history,
            "elapsed_seconds": self.elapsed_seconds,
            "loss_sum": loss_sum,
            "is_finished": is_finished,
        }
        self.checkpoint.save_state(
            self.final_components if is_finished else self.components, metadata
        )


def _log_eta(timed_seconds: float, timed_steps: range, step_costs: np.ndarray) -> None:
    """Print the estimated duration of the remaining steps, if it exceeds MIN_ETA_SECONDS.

    Args:
        timed_seconds: The measured duration of the timed steps.
        timed_steps: The indices of the timed steps in `step_costs`.
        step_costs: The relative duration of each remaining step, including the timed steps.
    """
    total_seconds = timed_seconds * step_costs.sum() / step_costs[timed_steps].sum()
    if total_seconds > MIN_ETA_SECONDS:
        eta = tqdm.format_interval(total_seconds)
        print(f"{len(step_costs):,} steps to run. ETA {eta}, excluding validation.", flush=True)
