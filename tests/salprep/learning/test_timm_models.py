"""Loading timm models from a directory and from a local server that imitates the Hub."""

import hashlib
import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import huggingface_hub
import pytest
import timm
import torch
from huggingface_hub import constants, file_download

from salprep.errors import InputError
from salprep.learning.hub import DownloadError
from salprep.learning.timm_models import create_timm_model
from salprep.learning.timm_sources import hash_model_files

HUB_MODEL_NAMES = ["test_resnet", "hf-hub:someone/model", "hf-hub:someone/model@v1"]


class HubHandler(BaseHTTPRequestHandler):
    """Serves the files in `server.directory` for any repository, and simulates `server.fault`."""

    def do_HEAD(self):
        self.send_file_headers()

    def do_GET(self):
        content = self.send_file_headers()
        if self.server.fault == "dropped":
            content = content[: len(content) // 2]
        if self.server.fault == "corrupt":
            content = content[:-1] + bytes([content[-1] ^ 1])
        with suppress(ConnectionError):
            self.wfile.write(content)

    def send_file_headers(self):
        """Send the status and the headers for the requested file, and return its content."""
        self.server.request_count += 1
        path = self.server.directory / self.path.rpartition("/")[2]
        content = path.read_bytes() if path.exists() else b""
        self.send_response(403 if self.server.fault == "forbidden" else 200 if content else 404)
        if not content:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return content

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def saved_model(tmp_path, rng):
    """A model with random weights, which is saved in the Hub's layout in `tmp_path`/model."""
    model = timm.create_model("test_resnet")
    timm.models.save_for_hf(model, tmp_path / "model", safe_serialization="both")
    return model


@pytest.fixture
def hub(saved_model, tmp_path, monkeypatch):
    """A server on 127.0.0.1 that huggingface_hub uses as the Hub, with an empty local cache."""
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.directory, server.fault, server.request_count = tmp_path / "model", None, 0
        endpoint = f"http://127.0.0.1:{server.server_port}"
        overrides = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub_cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": 30,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in overrides.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(file_download, "time", SimpleNamespace(sleep=lambda _: None))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()  # A new session reads the proxy settings again.
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
        huggingface_hub.close_session()


def assert_loads_weights(name, expected_model):
    actual = create_timm_model(name, True, 64).state_dict()
    torch.testing.assert_close(actual, expected_model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", HUB_MODEL_NAMES)
@pytest.mark.parametrize("absent_file", ["model.safetensors", "pytorch_model.bin"])
def test_create_timm_model_downloads_once_and_then_sends_no_request(
    hub, saved_model, name, absent_file
):
    (hub.directory / absent_file).unlink()
    assert_loads_weights(name, saved_model)
    assert hub.request_count > 0
    hub.request_count = 0

    assert_loads_weights(name, saved_model)
    assert hub.request_count == 0


@pytest.mark.parametrize("name", ["test_resnet.r160_in1k", *HUB_MODEL_NAMES])
def test_hash_model_files_gives_same_weights_hash_for_every_source(hub, name):
    expected = hash_model_files(f"local-dir:{hub.directory}").weights

    assert hash_model_files(name).weights == expected  # This call downloads the weights.
    assert hash_model_files(name).weights == expected


@pytest.mark.parametrize("safe_serialization", [True, False])
def test_hash_model_files_with_other_weights_gives_other_hash(tmp_path, safe_serialization):
    hashes = set()
    for _ in range(2):
        model = timm.create_model("test_resnet")
        timm.models.save_for_hf(model, tmp_path, safe_serialization=safe_serialization)
        hashes.add(hash_model_files(f"local-dir:{tmp_path}").weights)

    assert len(hashes) == 2


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [
        ("forbidden", "Cannot download timm/test_resnet.*403 Forbidden"),
        ("dropped", "Cannot download timm/test_resnet.*peer closed connection"),
        ("corrupt", "The download of timm/test_resnet.* is corrupt"),
    ],
)
def test_create_timm_model_with_failed_download_reports_cause_and_succeeds_on_retry(
    hub, saved_model, fault, expected_message
):
    hub.fault = fault
    with pytest.raises(DownloadError, match=expected_message):
        create_timm_model("test_resnet", True, 64)

    hub.fault = None
    assert_loads_weights("test_resnet", saved_model)


def test_create_timm_model_with_truncated_cached_weights_downloads_them_again(
    hub, saved_model, tmp_path
):
    create_timm_model("test_resnet", True, 64)
    (weights_path,) = tmp_path.glob("hub_cache/*/snapshots/*/model.safetensors")
    weights_path.write_bytes(weights_path.read_bytes()[:1000])

    assert_loads_weights("test_resnet", saved_model)


def test_create_timm_model_with_repository_without_config_reports_missing_file(hub):
    (hub.directory / "config.json").unlink()
    with pytest.raises(DownloadError, match=r"someone/model.*404.*config\.json"):
        create_timm_model("hf-hub:someone/model", True, 64)


def test_create_timm_model_with_directory_under_home_loads_weights(
    saved_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert_loads_weights("local-dir:~/model", saved_model)


@pytest.mark.usefixtures("saved_model")
@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("config.json", "{", "Cannot read the configuration of the model local-dir:"),
        ("config.json", json.dumps({"model_type": "vit"}), "lacks the key 'architecture'"),
        ("model.safetensors", "version 1", "Cannot read the weights of local-dir:"),
    ],
    ids=["invalid_json", "transformers_model", "invalid_weights"],
)
def test_create_timm_model_with_invalid_file_raises_input_error(
    tmp_path, file_name, content, expected_message
):
    (tmp_path / "model" / file_name).write_text(content)
    with pytest.raises(InputError, match=expected_message):
        create_timm_model(f"local-dir:{tmp_path / 'model'}", True, 64)


def test_create_timm_model_with_missing_directory_raises_input_error(tmp_path):
    with pytest.raises(InputError, match=r"not found: .*missing/config\.json"):
        create_timm_model(f"local-dir:{tmp_path / 'missing'}", True, 64)
