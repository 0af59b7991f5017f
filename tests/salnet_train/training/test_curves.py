"""The learning curve's CSV file and TensorBoard events."""

import threading

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from salnet_train.training.curves import CurveWriter
from salprep.errors import InputError

HISTORY = [
    {"step": 20, "loss": 1.0, "val_accuracy": 50},
    {"step": 40, "loss": 0.5, "val_accuracy": 60},
]
FIRST_RECORD_CSV = "step,loss,val_accuracy\n20,1.0,50\n"


def read_loss_events(run_directory):
    events = EventAccumulator(str(run_directory / "tensorboard")).Reload().Scalars("loss")
    return [(event.step, event.value) for event in events]


def test_write_history_updates_files_before_writer_closes(tmp_path):
    with CurveWriter(tmp_path, []) as writer:
        writer.write_history(HISTORY[:1])
        assert (tmp_path / "curve.csv").read_text() == FIRST_RECORD_CSV
        writer.write_history(HISTORY)
        assert read_loss_events(tmp_path) == [(20, 1.0), (40, 0.5)]


def test_curve_writer_on_resume_drops_records_newer_than_checkpoint(tmp_path):
    with CurveWriter(tmp_path, []) as writer:
        writer.write_history(HISTORY)
    with CurveWriter(tmp_path, HISTORY[:1]):
        assert (tmp_path / "curve.csv").read_text() == FIRST_RECORD_CSV
        assert read_loss_events(tmp_path) == [(20, 1.0)]


# TensorBoard writes in a background thread, which also reports the error.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_write_history_on_full_disk_raises_with_event_directory(tmp_path, limit_file_size):
    def write_curve():
        # The CSV file fits in this limit, and the event file does not.
        with limit_file_size(100), CurveWriter(tmp_path, []) as writer:
            writer.write_history(HISTORY)

    earlier_threads = set(threading.enumerate())
    with pytest.raises(InputError, match=r"Cannot write .*tensorboard"):
        write_curve()
    for thread in set(threading.enumerate()) - earlier_threads:
        thread.join(timeout=10)  # Otherwise its warning could be attributed to the next test.
