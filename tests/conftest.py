import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def present(path):
    if not path.exists():
        assert not os.environ.get("CI"), f"CI must have the reference data in {path}"
        pytest.skip(f"needs the reference data in {path}, which is not part of the repository")
    return path


@pytest.fixture(scope="session")
def shared():
    return present(SHARED)


@pytest.fixture(scope="session")
def conformance():
    named = os.environ.get("TEXBENDER_CONFORMANCE")
    if named and not Path(named).is_dir():
        pytest.fail(f"TEXBENDER_CONFORMANCE is {named}, which is not a folder")
    return Path(named) if named else present(SHARED / "trellis2")


@pytest.fixture(scope="session")
def tiny(conformance):
    """Loads the miniature TRELLIS.2 checkpoint, anew at each call."""
    from texbender.models.trellis import load_model

    return lambda **options: load_model(
        conformance / "tiny", dinov3=conformance / "tiny_dinov3", device="cpu", **options
    )


@pytest.fixture(scope="session")
def assert_valid():
    """Checks GLB files with Khronos's validator."""
    folder = ROOT / "tests" / "validator"
    if not shutil.which("node") or not (folder / "node_modules").exists():
        assert not os.environ.get("CI"), "CI must have Khronos's validator"
        pytest.skip("needs Node.js and Khronos's validator, which `make test` installs")

    def check(*paths):
        run = subprocess.run(["node", folder / "validate.js", *paths], capture_output=True, text=True, check=True)
        assert json.loads(run.stdout) == {str(path): [] for path in paths}

    return check


@pytest.fixture(scope="session")
def toy_meshes(tmp_path_factory):
    """A folder of five small, coloured meshes: three to train on, and two to test."""
    import numpy as np
    from scenes import BLUE, CREAM, GREEN, RED, box, save, truck

    folder = tmp_path_factory.mktemp("meshes")
    shapes = [box((1, 0.6, 0.3)), truck(), box((0.3, 1, 0.2)), box((1, 0.2, 0.5)), box((0.4, 0.7, 1))]
    for number, (shape, colour) in enumerate(zip(shapes, (RED, GREEN, BLUE, CREAM, RED), strict=True)):
        save(shape, folder / f"toy{number}.glb", COLOR_0=np.where(shape.vertices[:, 1:2] > 0, colour, CREAM / 2))
    rows = [f"toy{number}.glb,{'train' if number < 3 else 'test'}" for number in range(5)]
    (folder / "metadata.csv").write_text("\n".join(["file,split", *rows]))
    return folder


@pytest.fixture(scope="session")
def tiny_set(toy_meshes, conformance, tmp_path_factory):
    import texbender

    folder = tmp_path_factory.mktemp("tiny") / "set"
    options = {"resolution": 32, "views": 2, "view_size": 32, "rig": str(ROOT / "renderers" / "mini.toml")}
    texbender.build_dataset(toy_meshes, folder, model=conformance / "tiny", workers=1, device="cpu", **options)
    return folder
