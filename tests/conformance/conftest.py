"""Reference vectors from upstream TRELLIS.2. TEXBENDER_CONFORMANCE names another set; no size is assumed."""

import numpy as np
import pytest
import torch


class Vectors(dict):
    def tensor(self, name):
        return torch.as_tensor(self[name])


@pytest.fixture(scope="session")
def vectors(conformance):
    return lambda name: Vectors(np.load(conformance / "vectors" / f"{name}.npz"))


@pytest.fixture(scope="session")
def close():
    def check(found, expected, tolerance):
        found = found.detach().numpy() if isinstance(found, torch.Tensor) else np.asarray(found)
        assert found.shape == expected.shape
        assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()

    return check
