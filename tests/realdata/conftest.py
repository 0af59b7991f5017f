"""Fixtures for reference material outside the repository, which docs/development.md describes."""

import importlib.util
import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_directory(request):
    """The directory of the reference material. A test that needs it is skipped if it is absent."""
    default_directory = request.config.rootpath.parent / "shared"
    directory = Path(os.environ.get("SALNET_REFERENCE", default_directory))
    if not (directory / "yardstick").is_dir():
        pytest.skip(f"the reference material is not in {directory}")
    return directory


@pytest.fixture(scope="session")
def oracle_module(reference_directory):
    """The module with an independent implementation of SalNet in plain PyTorch."""
    source_path = reference_directory / "yardstick/plain_salnet.py"
    spec = importlib.util.spec_from_file_location("oracle", source_path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def reference_data(reference_directory, tmp_path_factory):
    """A directory with the SalNet authors' weights and the RBD authors' saliency maps."""
    directory = tmp_path_factory.mktemp("reference")
    unpack_script = reference_directory / "data/unpack"
    subprocess.run(["bash", unpack_script, directory, "references"], check=True)
    return directory
