"""Make released.zip: a batch, a data set, a training run and an evaluation, each killed half-way by TexBender 0.2.0.

With that release unpacked in DIR: PYTHONPATH=DIR:DIR/tests python -P tests/jobs/make_released.py
"""

import json
import os
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil
from scenes import BLUE, CREAM, GREEN, RED, box, camera_for, photograph, plain, save

import texbender

CONFIG = """output = "run"
[task]
kind = "autoencoders"
dataset = "set"
split = "train"
texture = { encoder = [8, 8], decoder = [8, 8], blocks = [0, 0], latent = 2 }
shape = { encoder = [8, 8], decoder = [8, 8], blocks = [0, 0], latent = 2 }
[loop]
steps = 40
batch = 1
save_every = 20
log_every = 20
"""
BUILD = "dataset build meshes --model mini --views 1 --view-size 32 --workers 1 -o"


def make_inputs():
    Path("meshes").mkdir()
    sizes = [(1, 0.3, 0.2), (0.2, 1, 0.25), (0.3, 0.15, 1), (1, 0.1, 0.4)]
    for number, (size, colour) in enumerate(zip(sizes, (RED, GREEN, BLUE, CREAM), strict=True)):
        shape = box(size)
        save(shape, Path(f"meshes/toy{number}.glb"), COLOR_0=np.tile(colour, (8, 1)))
        camera = camera_for(shape, size=96)
        photograph(shape, camera, plain(colour)).save(f"toy{number}.png")
        Path(f"toy{number}.json").write_text(json.dumps(camera.to_json()))
    Path("meshes/metadata.csv").write_text("file,split\ntoy0.glb,train\ntoy1.glb,train\ntoy2.glb,test\ntoy3.glb,test\n")
    rows = [f"meshes/toy{number}.glb,toy{number}.png,toy{number}.json" for number in range(2)]
    Path("jobs.csv").write_text("\n".join(["mesh,image,camera", *rows]))
    Path("train.toml").write_text(CONFIG)


def run(line, until=None, count=1):
    """To its end, or killed as soon as `count` files match the pattern `until`."""
    job = psutil.Popen([sys.executable, "-m", "texbender", *line.split(), "--device", "cpu"])
    while until and len(list(Path().glob(until))) < count:
        assert job.poll() is None
        time.sleep(0.002)
    for process in [job, *job.children(recursive=True)] if until else []:
        process.kill()
    job.wait()


if __name__ == "__main__":
    assert texbender.__version__ == "0.2.0"
    target = Path(__file__).absolute().with_name("released.zip")
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        os.chdir(folder)
        make_inputs()
        run("batch jobs.csv -o batch --method project --texture-size 64 --workers 1", "batch/.records/[!.]*")
        run(f"{BUILD} half-set", "half-set/pbr_latents/*/[!.]*", 3)
        run(f"{BUILD} set")
        run("train train.toml", "run/export")
        run("evaluate set -o report --method open-loop --views 1 --metrics none --workers 1", "report/scores/[!.]*", 2)
        for path in sorted(Path().rglob("*")):
            if path.is_file() and "tensorboard" not in path.parts:  # its files are named after the machine
                archive.write(path)
