"""The learning curve of a run, as a CSV file and as TensorBoard events."""

from pathlib import Path
from typing import Self

from torch.utils.tensorboard import SummaryWriter

from salnet_train.runs.files import CURVE_FILE, TENSORBOARD_DIRECTORY
from salprep.io.atomic import translate_disk_full_error
from salprep.io.csv_writer import write_csv
from salprep.learning.loop import MetricsRecord


class CurveWriter:
    """A context manager that writes a training run's metrics into `run_directory`.

    It first replaces any existing curve with `history`, the records of the checkpoint. That drops
    the records that were written after the checkpoint, or by a run with other settings.
    """

    def __init__(self, run_directory: Path, history: list[MetricsRecord]) -> None:
        self._csv_path = run_directory / CURVE_FILE
        self._event_directory = run_directory / TENSORBOARD_DIRECTORY
        for path in self._csv_path, *self._event_directory.glob("events.out.tfevents.*"):
            path.unlink(missing_ok=True)
        # The writer is created at the first record, so a run that fails earlier leaves no files.
        self._event_writer: SummaryWriter | None = None
        self._written_count = 0
        if history:
            self.write_history(history)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._event_writer:
            with translate_disk_full_error(self._event_directory):
                self._event_writer.close()

    def write_history(self, history: list[MetricsRecord]) -> None:
        """Rewrite the CSV file with `history`, and add the events of its new records.

        Raises:
            InputError: If the disk is full.
        """
        write_csv(self._csv_path, [dict(record) for record in history])
        with translate_disk_full_error(self._event_directory):
            self._event_writer = self._event_writer or SummaryWriter(str(self._event_directory))
            for record in history[self._written_count :]:
                for name, value in record.items():
                    if name != "step":
                        self._event_writer.add_scalar(name, value, record["step"])
            self._event_writer.flush()
        self._written_count = len(history)
