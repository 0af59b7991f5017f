"""Evaluation with composites in place of the query images."""

import json

import pytest
import torch

from salnet_train.backends.base import Backend
from salnet_train.config.protocol import Subset
from salnet_train.data.reader import StoreReader
from salnet_train.evaluation.feature_cache import extract_stored_features
from salnet_train.evaluation.scoring import compute_batch_normalized_logits, compute_episode_logits
from salnet_train.runs.persistence import load_run_model, read_episodic_run
from salprep.errors import InputError
from salprep.stages.composites import write_composites
from salprep.stages.crops import write_crops
from salprep.stages.detection import detect_shard
from salprep.stages.ingest import ingest_dataset


@pytest.fixture
def evaluate_run(run_salnet, trained_run, store_directory, tmp_path):
    """A function that runs `salnet evaluate` and returns the record that it wrote."""

    def run_command(*options, store_path=store_directory / "rbd.h5"):
        output_path = tmp_path / "evaluation.json"
        run_salnet(
            "evaluate",
            trained_run,
            store_path,
            output_path,
            "--episodes=4",
            "--queries=2",
            *options,
        )
        return json.loads(output_path.read_text())

    return run_command


@pytest.fixture
def readers(store_directory, composite_directory):
    """A reader of the test images, and a reader of their composites."""
    subset, device = Subset("test"), torch.device("cpu")
    with (
        StoreReader(store_directory / "rbd.h5", subset, device) as reader,
        StoreReader(composite_directory / "rbd.h5", subset, device) as query_reader,
    ):
        yield reader, query_reader


def write_rbd_store(image_store_path, output_path, settings=None):
    shard_path = output_path.with_name("shard.h5")
    detect_shard("rbd", image_store_path, shard_path, settings=settings)
    write_crops(image_store_path, [shard_path], output_path)


@torch.no_grad()
def test_compute_episode_logits_with_query_reader_replaces_only_queries(trained_run, readers):
    reader, query_reader = readers
    model = load_run_model(read_episodic_run(trained_run), Backend())
    episode = reader.create_sampler(3, 1, 2, seed=0).sample_episodes(1)
    support = extract_stored_features(model, reader, episode.support).support
    queries = extract_stored_features(model, query_reader, episode.query).query
    prototypes = model.process_support_set(support.unflatten(0, (1, 3, 1)))

    actual = compute_episode_logits(model, reader, episode, query_reader)
    expected = model.compute_logits(prototypes, queries[None])
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


def test_compute_batch_normalized_logits_with_query_reader_reads_its_queries(trained_run, readers):
    reader, query_reader = readers
    model = load_run_model(read_episodic_run(trained_run), Backend())
    episode = reader.create_sampler(3, 1, 2, seed=0).sample_episodes(1)
    shifted_logits = compute_batch_normalized_logits(model, reader, episode, query_reader)
    assert not shifted_logits.allclose(compute_batch_normalized_logits(model, reader, episode))


def test_evaluate_with_query_store_records_shift_on_same_episodes(
    evaluate_run, composite_directory
):
    original = evaluate_run()
    shifted = evaluate_run(f"--query-store={composite_directory / 'rbd.h5'}")
    assert "query_backgrounds" not in original["row"]
    assert shifted["row"]["query_backgrounds"] == "shifted"
    assert shifted["episodes_digest"] == original["episodes_digest"]
    assert shifted["family"] != original["family"]


def test_evaluate_with_composites_as_main_store_raises_input_error(
    evaluate_run, composite_directory
):
    with pytest.raises(InputError, match="Pass it as --query-store"):
        evaluate_run(store_path=composite_directory / "rbd.h5")


def test_evaluate_with_original_images_as_query_store_raises_input_error(
    evaluate_run, store_directory
):
    with pytest.raises(InputError, match="must contain composites"):
        evaluate_run(f"--query-store={store_directory / 'rbd.h5'}")


def test_evaluate_with_composites_of_other_images_raises_input_error(
    evaluate_run, demo_directory, tmp_path
):
    ingest_dataset(demo_directory, tmp_path / "images.h5", size=16)
    write_rbd_store(tmp_path / "images.h5", tmp_path / "rbd.h5")
    write_composites(tmp_path / "rbd.h5", tmp_path / "composites.h5")
    write_rbd_store(tmp_path / "composites.h5", tmp_path / "queries.h5")
    with pytest.raises(InputError, match="must contain composites"):
        evaluate_run(f"--query-store={tmp_path / 'queries.h5'}")


def test_evaluate_with_query_masks_of_other_detector_settings_raises_input_error(
    evaluate_run, composite_directory, tmp_path
):
    write_rbd_store(composite_directory / "images.h5", tmp_path / "queries.h5", {"superpixels": 50})
    with pytest.raises(InputError, match="different detectors"):
        evaluate_run(f"--query-store={tmp_path / 'queries.h5'}")


def test_table_of_evaluations_on_different_composites_raises_input_error(
    evaluate_run, run_salnet, store_directory, composite_directory, tmp_path
):
    evaluate_run(f"--query-store={composite_directory / 'rbd.h5'}")
    first_path = (tmp_path / "evaluation.json").rename(tmp_path / "first.json")
    write_composites(store_directory / "rbd.h5", tmp_path / "composites.h5", seed=1)
    write_rbd_store(tmp_path / "composites.h5", tmp_path / "queries.h5")
    evaluate_run(f"--query-store={tmp_path / 'queries.h5'}")
    with pytest.raises(InputError, match="different composites"):
        run_salnet("table", first_path, tmp_path / "evaluation.json", f"--out={tmp_path / 'a.csv'}")
