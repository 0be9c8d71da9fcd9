"""`texbender download`, against a mirror of the hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from texbender.models.hub import REPOSITORY, REVISION

DINO = "facebook/dinov3-vitl16-pretrain-lvd1689m"


class Mirror(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        if data := self.answer():
            self.server.fetched.append(self.path)
            self.wfile.write(data[:1000] if self.server.cut and self.server.cut in self.path else data)

    def answer(self):
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = rest.partition("?")[0].partition("/")
        folder = {(REPOSITORY, REVISION): "tiny", (DINO, "main"): "tiny_dinov3", (DINO, "d" * 40): "tiny_dinov3"}.get(
            (repository, revision)
        )
        status, headers, data = 404, {"X-Error-Code": "EntryNotFound"}, b""
        if repository == DINO and self.server.gated:
            status, headers = 403, {"X-Error-Code": "GatedRepo"}
        elif folder and (self.server.root / folder / name).is_file():
            data = (self.server.root / folder / name).read_bytes()
            status, headers = (
                200,
                {"X-Repo-Commit": REVISION if folder == "tiny" else "d" * 40, "ETag": hashlib.sha256(data).hexdigest()},
            )
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        return data


@pytest.fixture
def mirror(conformance, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Mirror)
    server.root, server.fetched, server.gated, server.cut = conformance, [], False, None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("HF_", "TEXBENDER_")) and "proxy" not in k.lower()
    }
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "hub")}
    environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "CUDA_VISIBLE_DEVICES": ""}

    def run(*arguments, **extra):
        command = [sys.executable, "-m", "texbender", *map(str, arguments)]
        done = subprocess.run(command, env=environment | extra, capture_output=True, text=True, timeout=300)
        assert "Traceback" not in done.stderr
        return done

    server.run = run
    yield server
    server.shutdown()
    server.server_close()


def weights(mirror):
    return sorted(
        path.rpartition("/")[2][:9] for path in mirror.fetched if REPOSITORY in path and path.endswith("tensors")
    )


def test_a_gate_stops_the_download_before_it_starts_and_a_local_copy_passes_it(mirror, conformance):
    mirror.gated = True
    refused = mirror.run("download", "trellis2")
    assert refused.returncode == 2 and weights(mirror) == []
    assert all(words in refused.stderr for words in ("gated", f"huggingface.co/{DINO}", "hf auth login", "--dinov3"))
    assert mirror.run("download", "trellis2", "--dinov3", conformance / "tiny_dinov3").returncode == 0
    assert weights(mirror) == ["shape_enc", "slat_flow", "tex_dec_n"]


def test_an_interrupted_download_carries_on_and_then_works_offline(mirror, tmp_path):
    from scenes import camera_for, photograph, save, truck, truck_paint

    offline = mirror.run("download", "trellis2", HF_HUB_OFFLINE="1")
    assert offline.returncode == 2 and "HF_HUB_OFFLINE" in offline.stderr and not mirror.fetched
    mirror.cut = "512_bf16.safetensors"
    broken = mirror.run("download", "trellis2")
    assert broken.returncode == 2 and "512_bf16.safetensors" in broken.stderr
    assert "no  trellis2 at 512" in mirror.run("doctor").stdout
    mirror.cut, mirror.fetched = None, []
    assert mirror.run("download", "trellis2").returncode == 0
    assert weights(mirror) == ["slat_flow"]
    doctor = mirror.run("doctor")
    assert doctor.returncode == 0 and "yes trellis2 at 512" in doctor.stdout and "no  trellis2 at 1024" in doctor.stdout

    mirror.fetched = []
    shape = truck()
    photograph(shape, camera_for(shape), truck_paint).save(tmp_path / "truck.png")
    job = [
        "texture",
        save(shape, tmp_path / "truck.glb"),
        tmp_path / "truck.png",
        "-o",
        tmp_path / "out.glb",
        "--device",
        "cpu",
    ]
    job += ["--resolution", 32, "--texture-size", 64, "--report", tmp_path / "report.json"]
    for model, used in (("trellis2", "trellis2"), ("auto", None)):
        done = mirror.run(*job, "--model", model, HF_HUB_OFFLINE="1")
        assert done.returncode == 0, done.stderr
        assert json.loads((tmp_path / "report.json").read_text())["model"] == used
        assert ("On this CPU" if used else "slow without a GPU") in done.stderr
    assert not mirror.fetched
