"""The viewer, as a server of its own: in a real browser, and through its endpoint."""

import io
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from scenes import BLUE, CREAM, GREEN, RED, box, camera_for, photograph, plain, save, truck, truck_paint

from texbender.apps.viewer.server import ServerSettings, remove_stale, serve
from texbender.assets.loading import load_asset
from texbender.errors import InputError

os.environ.update(GRADIO_ANALYTICS_ENABLED="False", HF_HUB_DISABLE_TELEMETRY="1")
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    (folder / "temporary").mkdir()
    (folder / "runs" / "trial").mkdir(parents=True)
    (folder / "runs" / "trial" / "report.html").write_text("<h1>A trial</h1><script>document.write('ran')</script>")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "texbender", "ui", "--port", str(port), "--runs", "runs", "--max-upload", "2"]
    server = subprocess.Popen(
        command, cwd=folder, env=os.environ | {"TMPDIR": str(folder / "temporary"), "no_proxy": "127.0.0.1"}
    )
    try:
        while True:
            assert server.poll() is None
            try:
                LOCAL.open(f"http://127.0.0.1:{port}/config", timeout=60).close()
                break
            except OSError:
                time.sleep(0.3)
        yield f"http://127.0.0.1:{port}", folder
    finally:
        server.terminate()
        server.wait(60)
    assert not list((folder / "temporary").glob("texbender*"))


@pytest.fixture
def page(address):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("needs Chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=90_000)
    flags = [
        "--enable-unsafe-swiftshader",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        tab, asked = (
            playwright.chromium.launch(executable_path=chromium, args=flags).new_page(
                viewport={"width": 1280, "height": 900}
            ),
            [],
        )
        tab.set_default_timeout(90_000)
        tab.on("request", lambda request: asked.append(request.url))
        tab.goto(address[0])
        yield tab
    assert {urlsplit(url).hostname for url in asked if url.startswith(("http", "ws"))} == {"127.0.0.1"}


def draws(page, is_wanted):
    """Whether the 3D view comes to show some pixels of a colour."""
    for _ in range(60):
        shot = Image.open(io.BytesIO(page.locator("#model").screenshot())).convert("RGB")
        if is_wanted(*np.asarray(shot, int).T).sum() > 50:
            return True
        page.wait_for_timeout(500)
    return False


def test_a_bad_upload_a_cancel_and_then_a_textured_model(page, tmp_path, assert_valid):
    from playwright.sync_api import expect

    (tmp_path / "bad.glb").write_bytes(b"glTF")
    photograph(truck(), camera_for(truck(), size=160), truck_paint).save(tmp_path / "truck.png")
    status = page.locator("#status")
    page.locator("#pictures input[type=file]").set_input_files(tmp_path / "truck.png")
    page.locator("#meshes input[type=file]").set_input_files(tmp_path / "bad.glb")
    expect(status).to_contain_text("Cannot read bad.glb: it is shorter than its header says")

    page.locator("#meshes").get_by_label("Clear").click()
    page.locator("#meshes input[type=file]").set_input_files(save(truck(), tmp_path / "truck.glb"))
    expect(page.locator("#overlap")).to_contain_text("overlap by 9")
    page.locator("#start").click()
    expect(status).to_contain_text(re.compile("shape|light|UVs|Projecting|Filling"))
    page.locator("#cancel").click()
    expect(status).to_contain_text("Cancelled")

    page.get_by_text("Advanced").click()
    page.get_by_label("512", exact=True).check()
    page.get_by_text("Turn the camera").click()
    with page.expect_response(lambda response: "queue/join" in response.url):
        page.get_by_text("Refit from here").click()
    page.locator("#start").click()
    expect(status).to_contain_text("Done")
    expect(page.locator("#command textarea")).to_have_value(
        "texbender texture truck.glb truck.png --camera camera_1.json --mask mask_1.png "
        "-o truck_textured.glb --texture-size 512"
    )
    assert draws(page, lambda red, green, blue: red > np.maximum(green, blue) + 50)
    page.get_by_text("Mark in magenta").click()
    assert draws(page, lambda red, green, blue: np.minimum(red, blue) > green + 50)
    with page.expect_download() as download:
        page.locator("#download").click()
    download.value.save_as(tmp_path / "out.glb")
    assert_valid(tmp_path / "out.glb")

    page.get_by_role("tab", name="Runs").click()
    expect(page.frame_locator("#report iframe").locator("body")).to_have_text("A trial", use_inner_text=True)


def test_four_clients_at_once_get_their_own_results(address, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    from gradio_client import Client, handle_file
    from gradio_client.exceptions import AppError

    def ask(number):
        (folder := tmp_path / str(number)).mkdir()
        shape = box((1, 2 + number, 3))
        photograph(shape, camera_for(shape, size=64), plain(colours[number]), ambient=1).save(folder / "image.png")
        files = map(handle_file, (save(shape, folder / "mesh.glb"), folder / "image.png"))
        return load_asset(
            Client(address[0], verbose=False, download_files=folder).predict(*files, api_name="/texture")
        ).mesh

    colours = RED, GREEN, BLUE, CREAM
    with ThreadPoolExecutor(4) as pool:
        for number, mesh in enumerate(pool.map(ask, range(4))):
            assert np.ptp(mesh.bounds[:, 1]) == 2 + number
            np.testing.assert_allclose(
                mesh.attributes(np.array([0]), np.full((1, 3), 1 / 3))[0, :3] ** 2.2, colours[number], atol=0.05
            )
    client, picture = Client(address[0], verbose=False), handle_file(tmp_path / "0" / "image.png")
    with pytest.raises(AppError, match=r"Cannot read image\.png as a mesh"):
        client.predict(picture, picture, api_name="/texture")
    with pytest.raises(AppError, match="fetches no address"):
        client.predict(handle_file(f"{address[0]}/config"), picture, api_name="/texture")
    (tmp_path / "large.glb").write_bytes(bytes(3 << 20))
    with pytest.raises(ValueError, match="maximum file size"):
        client.predict(handle_file(tmp_path / "large.glb"), picture, api_name="/texture")


def test_it_serves_no_other_file_and_answers_to_no_other_name(address):
    url, folder = address
    for request in (
        f"{url}/gradio_api/file={folder}/runs/trial/report.html",
        urllib.request.Request(url, headers={"Host": "other.test"}),
    ):
        with pytest.raises(urllib.error.HTTPError, match=r"40[03]"):
            LOCAL.open(request)


def test_another_address_needs_a_password():
    with pytest.raises(InputError, match="TEXBENDER_PASSWORD"):
        serve(ServerSettings(host="0.0.0.0"), {})


def test_only_stale_files_are_removed(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    os.utime(tmp_path / "old", (0, 0))
    remove_stale(tmp_path, 60)
    assert [path.name for path in tmp_path.iterdir()] == ["new"]
