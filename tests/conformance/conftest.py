"""Reference vectors from upstream TRELLIS.2. TEXBENDER_CONFORMANCE names another set; no size is assumed.

TEXBENDER_TEST_DEVICE names another device, and TEXBENDER_TEST_PRECISION=half computes in the stored types.
"""

import os

import numpy as np
import pytest
import torch

from texbender.models.trellis import load_model

DEVICE = os.environ.get("TEXBENDER_TEST_DEVICE", "cpu")
HALF = os.environ.get("TEXBENDER_TEST_PRECISION") == "half"
_HALF_TOLERANCE = 2e-2


class Vectors(dict):
    def tensor(self, name):
        return torch.as_tensor(self[name]).to(DEVICE)


@pytest.fixture(scope="session")
def tiny(conformance):
    def load(**options):
        model = load_model(conformance / "tiny", dinov3=conformance / "tiny_dinov3", device=DEVICE, **options)
        for network in (model.shape_encoder, model.texture_encoder, model.decoder, model.dit):
            network.compute_dtype = next(network.blocks.parameters()).dtype if HALF else None
        return model

    with torch.backends.cudnn.flags(allow_tf32=False):
        yield load


@pytest.fixture(scope="session")
def vectors(conformance):
    return lambda name: Vectors(np.load(conformance / "vectors" / f"{name}.npz"))


@pytest.fixture(scope="session")
def close():
    def check(found, expected, tolerance):
        found = found.detach().cpu().numpy() if isinstance(found, torch.Tensor) else np.asarray(found)
        assert found.shape == expected.shape
        assert np.abs(found - expected).max() <= max(tolerance, HALF * _HALF_TOLERANCE) * np.abs(expected).max()

    return check
