"""Fixtures for the tests of the learned detectors."""

import copy

import pytest
import timm
import torch

from salprep.detectors.learned import refinement_head
from salprep.learning import timm_models


@pytest.fixture(autouse=True)
def offline_pretrained_models(monkeypatch):
    """Makes timm return reproducible random weights instead of downloading pretrained ones."""
    create_random_model = timm.create_model
    cached_models = {}

    @torch.no_grad()
    def create_substitute_model(name, options):
        """Return the timm model `name` with seeded random weights instead of pretrained ones."""
        with torch.random.fork_rng():
            torch.manual_seed(0)
            model = create_random_model(name, **options)
            # A new batch normalisation layer is nearly the identity, which would hide errors in
            # `fold_batch_norm`. The statistics and parameters are therefore randomised.
            size = options.get("img_size", 64)
            torch.optim.swa_utils.update_bn([torch.randn(8, 3, size, size)], model)
            for parameter_name, parameter in model.named_parameters():
                if parameter.ndim == 1 and "bn" in parameter_name:
                    parameter.uniform_(0.5, 1)
        return model

    def create_model(model_name, pretrained, **options):
        """Replace `timm.create_model`, returning a copy of a cached substitute if `pretrained`."""
        if not pretrained:
            return create_random_model(model_name, **options)
        cache_key = model_name, repr(options)
        if cache_key not in cached_models:
            cached_models[cache_key] = create_substitute_model(model_name, options)
        return copy.deepcopy(cached_models[cache_key])

    monkeypatch.setattr(timm, "create_model", create_model)
    monkeypatch.setattr(timm_models, "fetch_hub_file", lambda *_: "unused.safetensors")


@pytest.fixture(autouse=True)
def short_refinement_rounds(monkeypatch):
    """Reduces the refinement head's training to 40 steps, which is enough for the demo images."""
    monkeypatch.setattr(refinement_head, "STEPS_PER_ROUND", 40)
