"""The viewer as a server of its own: its endpoint, its guards, and what it cleans up."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest
from scenes import GREEN, RED, box, camera_for, photograph, plain, save

from texbender.apps.viewer.server import ServerSettings, remove_stale, serve
from texbender.assets.loading import load_asset
from texbender.errors import InputError

os.environ.update(GRADIO_ANALYTICS_ENABLED="False", HF_HUB_DISABLE_TELEMETRY="1")
PATIENCE = 300  # seconds; only a failing test waits that long
PASSWORD = "open sesame"
IDS = map(str, count())


class Visitor:
    """Speaks to the server as the page does, and keeps its cookies."""

    def __init__(self, address, password=PASSWORD):
        self.address = address
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        if password:
            self.ask("login", f"username=any&password={password}".encode())

    def ask(self, path, data=None, method=None, **headers):
        with self.opener.open(urllib.request.Request(f"{self.address}/{path}", data, headers, method=method)) as answer:
            return answer.read()

    def act(self, action, **details):
        return json.loads(self.ask("api/actions", json.dumps({"id": next(IDS), "action": action, **details}).encode()))

    def state(self):
        return json.loads(self.ask("api/state"))["state"]


@contextmanager
def refused(status, words=""):
    with pytest.raises(urllib.error.HTTPError) as raised:
        yield
    assert raised.value.code == status and words in raised.value.read().decode()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    (folder / "temporary").mkdir()
    (folder / "runs" / "trial").mkdir(parents=True)
    (folder / "runs" / "trial" / "report.html").write_text("A trial")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "texbender", "ui", "--port", str(port), "--runs", "runs", "--max-upload", "2"]
    own = {"TMPDIR": str(folder / "temporary"), "no_proxy": "127.0.0.1", "TEXBENDER_PASSWORD": PASSWORD}
    server = subprocess.Popen(command, cwd=folder, env=os.environ | own)
    try:
        while True:
            assert server.poll() is None
            try:
                Visitor(f"http://127.0.0.1:{port}")
                break
            except OSError:
                time.sleep(0.3)
        yield f"http://127.0.0.1:{port}", folder
    finally:
        server.terminate()
        server.wait(PATIENCE)
    assert not list((folder / "temporary").glob("texbender*"))


def test_clients_at_once_get_their_own_results(address, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    from gradio_client import Client, handle_file
    from gradio_client.exceptions import AppError

    def ask(number):
        (folder := tmp_path / str(number)).mkdir()
        shape = box((1, 2 + number, 3))
        photograph(shape, camera_for(shape, size=64), plain(colours[number]), ambient=1).save(folder / "image.png")
        files = map(handle_file, (save(shape, folder / "mesh.glb"), folder / "image.png"))
        return load_asset(
            Client(address[0], auth=("any", PASSWORD), verbose=False, download_files=folder).predict(
                *files, api_name="/texture"
            )
        ).mesh

    colours = RED, GREEN
    with ThreadPoolExecutor(2) as pool:
        for number, mesh in enumerate(pool.map(ask, range(2))):
            assert np.ptp(mesh.bounds[:, 1]) == 2 + number
            np.testing.assert_allclose(
                mesh.attributes(np.array([0]), np.full((1, 3), 1 / 3))[0, :3] ** 2.2, colours[number], atol=0.05
            )
    client = Client(address[0], auth=("any", PASSWORD), verbose=False)
    picture = handle_file(tmp_path / "0" / "image.png")
    with pytest.raises(AppError, match=r"Cannot read image\.png as a mesh"):
        client.predict(picture, picture, api_name="/texture")
    mesh = handle_file(tmp_path / "0" / "mesh.glb")
    with pytest.raises(AppError, match=r"The point 90,5 lies outside image\.png"):
        client.predict(mesh, picture, at="90,5", api_name="/texture")
    with pytest.raises(AppError, match=r"The box 1,1,2,2 holds next to nothing of image\.png"):
        client.predict(mesh, picture, box="1,1,2,2", api_name="/texture")
    with pytest.raises(AppError, match="fetches no address"):
        client.predict(handle_file(f"{address[0]}/config"), picture, api_name="/texture")
    (tmp_path / "large.glb").write_bytes(bytes(3 << 20))
    with pytest.raises(ValueError, match="maximum file size"):
        client.predict(handle_file(tmp_path / "large.glb"), picture, api_name="/texture")


def test_nothing_is_told_without_the_password(address):
    stranger = Visitor(address[0], None)
    assert b'type="password"' in stranger.ask("")
    for path in ("api/state", "api/runs/names", "files/a/b"):
        with refused(401):
            stranger.ask(path)
    with refused(401):
        stranger.act("example")
    with refused(400):
        Visitor(address[0], "guess")


def test_work_is_private_to_its_browser(address, tmp_path):
    owner, other = Visitor(address[0]), Visitor(address[0])
    owner.ask("api/uploads/1/box.glb", save(box((1, 2, 3)), tmp_path / "box.glb").read_bytes(), "PUT")
    with refused(400, "not on the server"):
        other.act("add", into="mesh", batch="1", names=["box.glb"])
    owner.act("add", into="mesh", batch="1", names=["box.glb"])
    while (state := owner.state())["activity"]:
        time.sleep(0.2)
    model = state["mesh"]["files"] + "model.bin"
    assert owner.ask(model) and not other.state()["meshFiles"]
    with refused(404):
        other.ask(model)
    with refused(403):
        owner.ask("api/state", **{"Sec-Fetch-Site": "same-site"})


def test_bad_requests_are_refused_in_words_and_no_other_file_is_served(address):
    url, folder = address
    visitor = Visitor(url)
    for value in (2, -0.1, "", "much", [1]):
        with refused(400, "Metalness must be from 0 to 1"):
            visitor.act("set", name="metallic", value=value)
    with refused(400, "no setting fill"):
        visitor.act("set", name="fill", value=[["*", str(folder)]])
    with refused(400, "colour"):
        visitor.act("fill", part="*", colour=str(folder))
    with refused(400, "cannot be called"):
        visitor.ask("api/uploads/1/a/%2E%2E/%2E%2E/b", b"data", "PUT")
    with refused(400, "over the limit of 2 MB"):
        visitor.ask("api/uploads/1/large.glb", bytes((2 << 20) + 1), "PUT")
    with refused(403):
        visitor.ask(f"gradio_api/file={folder}/runs/trial/report.html")
    with refused(404):
        visitor.ask("viewer/..%2Froutes.py")


def test_another_address_needs_a_password():
    with pytest.raises(InputError, match="TEXBENDER_PASSWORD"):
        serve(ServerSettings(host="0.0.0.0"), {})


def test_only_stale_files_are_removed(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    os.utime(tmp_path / "old", (0, 0))
    remove_stale(tmp_path, 60)
    assert [path.name for path in tmp_path.iterdir()] == ["new"]
