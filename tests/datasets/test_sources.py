import gzip
import hashlib
import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from mirror import serving

import texbender
from texbender.arrays import to_srgb

OBJAVERSE = "/datasets/allenai/objaverse/resolve/{}/{}"
NO_SYMLINKS = {"HF_HUB_DISABLE_SYMLINKS": "1"}  # as on Windows
SMALL = ("--until", "voxels", "--resolution", 32, "--workers", 2)


def test_objaverse_through_a_faulty_mirror(meshes, tmp_path, table):
    names = ["wrong", "good", "busy", "cut", "garbled", "absent", "restricted", "ugly", "chair", "LisTed"]
    glbs = {name: (meshes / f"{number}.glb").read_bytes() for number, name in enumerate(names)}
    paths = {name: f"glbs/000-001/{name}.glb" for name in names}
    notes = {
        name: {"license": "by-nc" if name == "restricted" else "by", "user": {"displayName": "@maker"}}
        for name in names
    }
    indices = {"object-paths": paths, "lvis-annotations": {"chair": ["chair"]}, "metadata/000-001": notes}
    served = {f"{name}.json.gz": gzip.compress(json.dumps(index).encode()) for name, index in indices.items()}
    served |= {paths[name]: data for name, data in glbs.items() if name != "absent"}
    rows = ["sha256,file_identifier,aesthetic_score,captions"]
    for name in names[:8]:
        digest = hashlib.sha256(b"other" if name == "wrong" else glbs[name]).hexdigest()
        rows.append(f"{digest},https://sketchfab.com/3d-models/{name},{3 if name == 'ugly' else 6},")
    files = {}
    for revision in ("main", "c" * 40):
        files |= {OBJAVERSE.format(revision, name): data for name, data in served.items()}
        files[f"/datasets/JeffreyXiang/TRELLIS-500K/resolve/{revision}/ObjaverseXL_sketchfab.csv"] = "\n".join(
            rows
        ).encode()
    (tmp_path / "table.toml").write_text(
        'min_aesthetic_score = 4.5\nlicences = ["CC-BY-4.0"]\n[source]\nkind = "objaverse"\ntrellis500k = true'
    )
    (tmp_path / "uids.txt").write_text("LisTed\r\nunknown\r\n", "utf-8-sig")
    (tmp_path / "named.toml").write_text('[source]\nkind = "objaverse"\ncategories = ["chair"]\nuid_file = "uids.txt"')
    with serving(files, tmp_path / "hub") as mirror:
        mirror.faults = {
            "busy.glb": ["busy"] * 2,
            "cut.glb": ["cut"],
            "garbled.glb": ["garbled"],
            "LisTed.glb": ["garbled"],
        }
        for recipe in ("table", "named"):
            done = mirror.run(
                "dataset", "build", tmp_path / f"{recipe}.toml", "-o", tmp_path / recipe, *SMALL, **NO_SYMLINKS
            )
            assert done.returncode == 0, done.stderr
        assert not any(mirror.faults.values()) and not any(
            "ugly" in path or "restricted" in path for path in mirror.fetched
        )
    built, failed = (table(tmp_path / "table" / f"{name}.csv") for name in ("metadata", "failures"))
    assert built.keys() == {"good", "busy", "cut", "garbled"}
    assert all(row["sha256"] == hashlib.sha256(glbs[name]).hexdigest() for name, row in built.items())
    assert built["good"]["licence"] == "CC-BY" and built["good"]["credit"].startswith("'@maker")
    assert (
        failed.keys() == {"wrong", "absent"}
        and "SHA-256" in failed["wrong"]["cause"]
        and "404" in failed["absent"]["cause"]
    )
    assert table(tmp_path / "table" / "skipped.csv").keys() == {"ugly", "restricted"}
    assert table(tmp_path / "named" / "metadata.csv").keys() == {"chair", "LisTed"}
    assert table(tmp_path / "named" / "failures.csv").keys() == {"unknown"}


def test_toys4k_is_converted_by_blender_with_its_node_materials_baked(tmp_path, table):
    if not (blender := shutil.which("blender")):
        assert not os.environ.get("CI"), "CI must have Blender"
        pytest.skip("needs Blender")
    maker = [
        blender,
        "-b",
        "--python-exit-code",
        "1",
        "--python",
        Path(__file__).with_name("make_blends.py"),
        "--",
        tmp_path,
    ]
    subprocess.run(maker, env=os.environ | {"PATH": os.defpath}, check=True, capture_output=True)
    (tmp_path / "broken_000.blend").write_bytes(b"BLENDER-v291 and no more")
    with zipfile.ZipFile(tmp_path / "toys.zip", "w") as archive:
        for path in tmp_path.glob("*.blend"):
            archive.write(path, f"toys4k_blend_files/{path.stem[:-4]}/{path.stem}/{path.name}")
    (tmp_path / "toys.toml").write_text('[source]\nkind = "toys4k"\npath = "toys.zip"')
    texbender.build_dataset(tmp_path / "toys.toml", tmp_path / "out", until="voxels", resolution=32)
    failures = table(tmp_path / "out" / "failures.csv")
    assert [name.split("/")[0] for name in failures] == ["broken"], failures
    dataset = texbender.Dataset(tmp_path / "out")
    found = {
        row["file_identifier"].split("/")[0]: dataset[n].attributes.numpy() / 255 for n, row in enumerate(dataset.rows)
    }
    expected = {
        "plain": ([0.8, 0.1, 0.1], 1, 0.5),
        "attribute": ([0.1, 0.6, 0.1], 0, 0.5),
        "mix": ([0.2, 0, 0.4], 0, 0.75),
    }
    for name, (colour, metallic, roughness) in expected.items():
        assert (
            np.quantile(np.abs(found[name] - [*to_srgb(np.array(colour)), metallic, roughness, 1]).max(1), 0.9) < 0.02
        ), name
    assert not (tmp_path / "ran").exists()


def test_the_filters_of_a_folder(meshes, tmp_path, table):
    shutil.copytree(meshes, tmp_path / "in")
    (tmp_path / "in" / "._0.glb").write_text("macOS")
    (tmp_path / "in" / "metadata.csv").write_text("file;aesthetic_score\n0.glb;5,5\n1.glb;4,2\n9.glb;6\n")
    options = {"until": "voxels", "resolution": 64, "min_aesthetic_score": 4.5, "max_tokens": 44, "workers": 1}
    texbender.build_dataset(tmp_path / "in", tmp_path / "out", **options)
    built, skipped, failed = (table(tmp_path / "out" / f"{name}.csv") for name in ("metadata", "skipped", "failures"))
    assert (built.keys(), failed.keys(), len(skipped)) == ({"0.glb"}, set(), 9)
    assert "4.2" in skipped["1.glb"]["reason"] and "tokens" in skipped["9.glb"]["reason"]
