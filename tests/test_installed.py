"""The built wheel, as in a container: no extras, outside the checkout, with the package and the home read-only."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from scenes import colours_seen, degrees_off, psnr

from texbender.arrays import to_linear
from texbender.extras import EXTRAS
from texbender.renderers.camera import Camera

ROOT = Path(__file__).parent.parent
EXAMPLE = "../site/texbender/example/locomotive"
JOB = f"texture {EXAMPLE}.glb {EXAMPLE}.jpg --mask {EXAMPLE}_mask.png --texture-size 512"
# peft brings accelerate into every installation.
ABSENT = [module for extra in EXTRAS.values() for module in extra.modules if module != "accelerate"]
# Root ignores permissions, until it gives up its capabilities.
AS_PLAIN_USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.name == "posix" and os.getuid() == 0 else []


class Installation:
    def __init__(self, folder):
        self.site = folder / "site"
        self.home = folder / "home"
        self.work = folder / "work"
        build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
        subprocess.run(build, check=True, capture_output=True)
        shutil.unpack_archive(next(folder.glob("*.whl")), self.site, "zip")
        (self.site / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({ABSENT}))\n")
        self.home.mkdir()
        self.work.mkdir()

    def set_folder_modes(self, mode):
        for folder in (self.home, self.site, *self.site.rglob("*/")):
            folder.chmod(mode)

    def python(self, *arguments, threads=1):
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_", "HF_"))}
        places = {"HOME": self.home, "PYTHONPATH": self.site, "TMPDIR": self.work}
        counts = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads)
        changed = places | counts | {"HF_HUB_OFFLINE": 1, "CUDA_VISIBLE_DEVICES": ""}
        environment = kept | {name: str(value) for name, value in changed.items()}
        command = [*AS_PLAIN_USER, sys.executable, *arguments]
        return subprocess.run(command, cwd=self.work, env=environment, capture_output=True, text=True, timeout=900)

    def texbender(self, line, **options):
        done = self.python("-m", "texbender", *line.split(), **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if os.name != "posix" or (AS_PLAIN_USER and not shutil.which("setpriv")):
        pytest.skip("needs POSIX permissions and, as root, setpriv")
    installation = Installation(tmp_path_factory.mktemp("installed"))
    installation.set_folder_modes(0o555)
    yield installation
    installation.set_folder_modes(0o755)


@pytest.fixture(scope="module")
def textured(installed):
    done = installed.texbender(f"{JOB} -o threaded.glb --report report.json", threads=3)
    assert done.returncode == 0, done.stderr
    return installed.work / "threaded.glb"


def test_the_wheel_is_what_runs_and_nothing_can_be_written(installed):
    assert installed.python("-c", "import texbender; print(texbender.__file__)").stdout.startswith(str(installed.site))
    for folder in (installed.home, installed.site / "texbender"):
        assert "PermissionError" in installed.python("-c", f"open({str(folder / 'new')!r}, 'w')").stderr


def test_the_example_is_textured(textured, assert_valid):
    view = json.loads(textured.with_name("report.json").read_text())["views"][0]
    assert degrees_off(view, Camera.orbit(np.zeros(3), 1, 48.4, 17.2, 32, 8)) < 1.5  # where the picture was taken from
    # The roof is red and the boiler's front is coal, in the sun and in the shade.
    points, colours = colours_seen(textured, Camera.orbit(np.array([0, 0.8, 0]), 6, 48, 17, 32, 128))
    _, y, z = points.T
    roof = (y > 1.52) & (z < -0.2)
    front = (np.abs(y - 0.85) < 0.25) & (z > 0.7) & (z < 0.95)
    paint = np.where(roof[:, None], [205, 45, 40], [52, 52, 60]) / 255
    assert psnr(colours[roof | front], to_linear(paint[roof | front])) > 28
    assert_valid(textured)


def test_one_thread_gives_the_same_file_as_several(installed, textured):
    assert installed.texbender(f"{JOB} -o serial.glb", threads=1).returncode == 0
    assert (installed.work / "serial.glb").read_bytes() == textured.read_bytes()


def test_doctor_passes_and_names_each_extra(installed):
    doctor = installed.texbender("doctor")
    assert doctor.returncode == 0
    commands = [line for line in doctor.stdout.splitlines() if f"{sys.executable} -m pip install " in line]
    assert len(commands) == len(EXTRAS)


def test_the_presets_ship_in_the_wheel(installed):
    copied = installed.python("-c", "from texbender.toolkit import copy_presets; copy_presets('configs/paper')")
    assert copied.returncode == 0, copied.stderr
    assert (installed.work / "configs/paper/table4.toml").read_bytes() == (
        ROOT / "configs/paper/table4.toml"
    ).read_bytes()
    assert installed.texbender(f"render {EXAMPLE}.glb -o still.png --size 16 --rig mini").returncode == 0


def test_the_viewer_and_the_data_set_builder_need_no_extra(installed):
    done = installed.python(
        "-c", "import texbender.apps.viewer.endpoint, texbender.apps.viewer.routes; from texbender import build_dataset"
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        (f"render {EXAMPLE}.glb -o turntable.mp4 --size 16 --frames 2", "mp4"),
        ("image spiral -o spiral --steps 1", "train"),
        ("image evaluate . -o report --model export", "metrics"),
    ],
)
def test_a_missing_extra_is_named_in_one_line(installed, line, extra):
    done = installed.texbender(line)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and f'{sys.executable} -m pip install "' in done.stderr
    assert all(f'"{line}"' in done.stderr for module, line in EXTRAS[extra].modules.items() if module in ABSENT)


def test_each_extra_installs_the_modules_that_it_is_named_for():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    providers = packages_distributions() | {"distributed": ["dask"]}  # which is an extra of Dask's own
    for name, extra in EXTRAS.items():
        required = {canonicalize_name(Requirement(line).name) for line in listed[name]}
        named = {canonicalize_name(providers[module][0]) for module in extra.modules if module in providers}
        assert named and named <= required, name
        assert set(extra.modules.values()) <= {line.partition(";")[0] for line in listed[name]}, name
