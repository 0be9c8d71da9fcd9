import csv

import pytest
import trimesh
from scenes import box, save


@pytest.fixture(scope="session")
def meshes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meshes")
    for number in range(10):
        shape = trimesh.util.concatenate([box((1, 0.3 + number / 20, 0.6)), box((0.2, 1, 0.2), (0.2, 0.3, 0))])
        save(
            shape,
            folder / f"{number}.glb",
            material={"pbrMetallicRoughness": {"baseColorFactor": [number / 10, 0.2, 0.6, 1]}},
        )
    return folder


@pytest.fixture(scope="session")
def small(conformance):
    return {"model": conformance / "tiny", "resolution": 32, "views": 3, "view_size": 48, "device": "cpu"}


@pytest.fixture(scope="session")
def built(meshes, small, tmp_path_factory):
    import texbender

    folder = tmp_path_factory.mktemp("built")
    assert texbender.build_dataset(meshes, folder, workers=1, **small).failed == 0
    return folder


@pytest.fixture(scope="session")
def table():
    def read(path):
        with path.open(encoding="utf-8", newline="") as rows:
            return {row["file_identifier"]: row for row in csv.DictReader(rows)}

    return read
