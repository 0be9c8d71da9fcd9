"""The viewer, as a server of its own: in a real browser, and through its endpoint."""

import base64
import io
import json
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

import cv2
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from scenes import GREEN, RED, box, camera_for, colours_seen, photograph, plain, save, trace

from texbender.alignment.outlines import overlap_of
from texbender.arrays import to_srgb
from texbender.assets.loading import load_asset
from texbender.renderers.camera import Camera

os.environ.update(GRADIO_ANALYTICS_ENABLED="False", HF_HUB_DISABLE_TELEMETRY="1")
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))
PATIENCE = 300  # seconds; only a failing test waits that long
WIDE_TABLE = "<table><tr>" + "<td>unbreakable_heading</td>" * 12 + "</tr></table>"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    (folder / "temporary").mkdir()
    for name in ("first", "trial"):
        (folder / "runs" / name).mkdir(parents=True)
        report = f"<h1>A {name}</h1><script>document.write('ran')</script>{WIDE_TABLE}"
        (folder / "runs" / name / "report.html").write_text(report)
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
        server.wait(PATIENCE)
    assert not list((folder / "temporary").glob("texbender*"))


@pytest.fixture
def page(address):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("needs Chromium")
    expect.set_options(timeout=1000 * PATIENCE)
    flags = [
        "--enable-unsafe-swiftshader",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    asked = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        tab = browser.new_page(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
        tab.set_default_timeout(1000 * PATIENCE)
        tab.on("request", lambda request: asked.append(request.url))
        tab.goto(address[0])
        yield tab
        screenshot(tab, "last")
    assert {urlsplit(url).hostname for url in asked if url.startswith(("http", "ws"))} == {"127.0.0.1"}


def screenshot(page, name):
    """For people to look at, if TEXBENDER_SCREENSHOTS names a folder."""
    if folder := os.environ.get("TEXBENDER_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=page.viewport_size["width"] < 600)


def until(page, condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        page.wait_for_timeout(500)


def draws(page, view, is_wanted):
    """Waits until a 3D view shows some pixels of a colour."""

    def shows():
        shot = Image.open(io.BytesIO(page.locator(view).screenshot())).convert("RGB")
        return is_wanted(*np.asarray(shot, int).T).sum() > 50

    expect(page.locator("body")).not_to_have_class(re.compile("awaiting-model"))
    until(page, shows)


def reddish(red, green, blue):
    return red > np.maximum(green, blue) + 50


def choose(page, dropdown, option):
    page.locator(f"{dropdown} input").click()
    page.get_by_role("option", name=option).click()


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def downloaded(page, link, path):
    with page.expect_download() as download:
        link.click()
    download.value.save_as(path)
    return path


def corrected(page, action):
    """Does something on the Alignment tab, and waits until its outline has changed and settled."""
    before = page.locator("#overlay").get_attribute("src")
    action()
    until(page, lambda: page.locator("#overlay").get_attribute("src") != before)
    expect(page.locator("#board")).to_have_attribute("aria-busy", "false")


def outline_on_screen(page):
    """[H, W]: what the yellow line encloses."""
    data = base64.b64decode(page.locator("#overlay").get_attribute("src").split(",")[1])
    yellow = np.abs(np.asarray(Image.open(io.BytesIO(data)), int) - (255, 220, 0)).max(2) < 60
    contours, _ = cv2.findContours(yellow.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    filled = cv2.drawContours(np.zeros(yellow.shape, np.uint8), [max(contours, key=cv2.contourArea)], -1, 1, -1)
    return cv2.erode(filled, np.ones((3, 3), np.uint8)) > 0


def check_download(page, outline, photos, folder, assert_valid):
    """The file, from the report's camera, has the outline that was on screen and the colours of the picture."""
    expect(page.locator("#download")).to_be_in_viewport(ratio=1)
    glb = downloaded(page, page.locator("#download"), folder / "out.glb")
    report = downloaded(page, page.locator("#files a[download='report.json']"), folder / "report.json")
    stored = json.loads(report.read_text())["views"][0]["camera"]
    (folder / "camera.json").write_text(json.dumps(stored))
    camera = Camera.load(folder / "camera.json").resized(*outline.shape[::-1])
    mesh = load_asset(glb).mesh
    covered = trace(mesh.vertices, mesh.faces, camera)[1].reshape(outline.shape)
    assert overlap_of(covered, outline) > 0.97
    pixels, mask = (
        np.asarray(Image.open(photos / name).convert("RGB").resize(outline.shape[::-1]))[covered].mean(1)
        for name in ("image.jpg", "mask.png")
    )
    colours = to_srgb(colours_seen(glb, camera)[1]).mean(1)
    # Lighting keeps this well under 1, but a camera that is 20° off gives under 0.2.
    assert np.corrcoef(colours[mask > 127], pixels[mask > 127])[0, 1] > 0.45
    assert_valid(glb)


def test_from_upload_through_a_click_and_a_turn_to_the_file(page, shared, tmp_path, assert_valid):
    photos = shared / "assets" / "photos" / "shampoo"
    page.route("**/preview.glb", lambda _: None)  # the tour tests the 3D view, which is slow without a GPU
    status = page.locator("#status")
    page.get_by_text("Advanced").click()
    page.get_by_label("512", exact=True).check()
    page.locator("#meshes input[type=file]").set_input_files(photos / "mesh.glb")
    page.locator("#pictures input[type=file]").set_input_files(photos / "image.jpg")
    expect(status).to_contain_text("then press Texture")

    size = page.locator("#strokes").bounding_box()
    on_bottle = {"x": 0.485 * size["width"], "y": 0.43 * size["height"]}
    corrected(page, lambda: page.locator("#strokes").click(position=on_bottle))
    clicked = outline_on_screen(page)
    truth = np.asarray(Image.open(photos / "mask.png").convert("L").resize(clicked.shape[::-1])) > 127
    assert overlap_of(clicked, truth) > 0.9
    screenshot(page, "clicked")

    page.get_by_text("Turn the mesh").click()
    corrected(page, lambda: page.get_by_role("slider", name="Around").press("ArrowRight"))
    page.get_by_label("Roll, in degrees").fill("3")
    corrected(page, lambda: page.get_by_label("Roll, in degrees").press("Enter"))
    turned = outline_on_screen(page)
    assert overlap_of(turned, clicked) < 0.95

    page.locator("#start").click()
    expect(status).to_contain_text("Done, by projection")
    page.evaluate("scrollTo(0, 0)")
    check_download(page, turned, photos, tmp_path, assert_valid)

    choose(page, "#method-main", "Model, closed loop")
    expect(status).to_contain_text("Something has changed")
    expect(page.locator("#download")).to_be_hidden()
    page.locator("#start").click()
    expect(status).to_contain_text("Done, by mini, feedback")
    expect(page.locator("#steps")).to_contain_text("Error at step")
    page.evaluate("scrollTo(0, 0)")
    check_download(page, turned, photos, tmp_path, assert_valid)


def refuses_bad_input(page, folder):
    (folder / "bad.glb").write_bytes(b"glTF")
    status = page.locator("#status")
    page.locator("#meshes input[type=file]").set_input_files(folder / "bad.glb")
    expect(status).to_contain_text("Cannot read bad.glb: it is shorter than its header says")
    expect(page.get_by_label("Add files to the mesh")).to_be_visible()
    page.get_by_text("Try the example").click()
    expect(page.locator("#verdict")).to_contain_text("Placed.")
    expect(page.get_by_label("common.upload")).to_have_count(0)
    page.get_by_text("Advanced").click()
    page.locator("#seed-main input").fill("-1")
    page.locator("#start").click()
    expect(status).to_contain_text("The seed must be")
    page.locator("#seed-main input").fill("0")


def paints_and_undoes(page):
    page.get_by_role("button", name="Rub out").click()
    before = page.locator("#overlay").get_attribute("src")
    page.locator("#strokes").hover()
    assert page.locator("#strokes").bounding_box()["width"] > 480
    page.mouse.down()
    page.locator("#strokes").hover(position={"x": 200, "y": 200})
    corrected(page, page.mouse.up)
    screenshot(page, "brush")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#overlay")).to_have_attribute("src", before)
    expect(page.locator("#board")).to_have_attribute("aria-busy", "false")


def cancels_and_then_textures(page):
    status = page.locator("#status")
    page.get_by_label("4096", exact=True).check()  # far slower than any click
    page.locator("#start").click()
    page.locator("#cancel").click()
    expect(status).to_contain_text("Cancelled")
    page.get_by_label("512", exact=True).check()
    page.get_by_text("Advanced").click()
    page.get_by_text("Metal and roughness").click()
    page.get_by_label("Set the roughness myself").check()
    expect(page.locator("#roughness input[type=range]")).to_be_enabled()
    page.locator("#roughness input[type=range]").press("ArrowRight")
    page.get_by_text("Metal and roughness").click()
    held = []
    page.route("**/preview.glb", lambda route: held.append(route))
    page.locator("#start").click()
    expect(status).to_contain_text("Done")
    until(page, lambda: held)
    assert "Loading" in page.locator("#model").evaluate("view => getComputedStyle(view, '::after').content")
    page.unroute("**/preview.glb")  # which lets those through that were held
    expect(page.locator("#command textarea")).to_have_value(
        "texbender texture locomotive.glb locomotive.png -o locomotive_textured.glb --texture-size 512 --roughness 0.55"
    )
    draws(page, "#model", reddish)
    screenshot(page, "result")


def shows_the_result(page):
    page.get_by_text("Mark in magenta").click()
    draws(page, "#model", lambda red, green, blue: np.minimum(red, blue) > green + 50)
    expect(page.locator("#model a[download]")).to_be_hidden()
    open_tab(page, "Match")
    expect(page.get_by_text("← Your picture")).to_be_visible()
    screenshot(page, "match")
    open_tab(page, "Light")
    page.get_by_label("Noon").check()
    page.get_by_label("Night").check()
    page.locator("#angle input[type=range]").press("ArrowRight")
    expect(page.locator("#lit")).to_contain_text("Night, 35°")
    expect(page.locator("#lit img")).to_have_attribute("src", re.compile(r"night\.png"))


def compares(page):
    open_tab(page, "Compare")
    choose(page, "#method-B", "Project the pictures")
    page.get_by_text("Run both").click()
    expect(page.locator("#note-B")).to_contain_text("Done")
    draws(page, "#side-B", reddish)
    assert page.locator("#compare-status").evaluate("status => status.getBoundingClientRect().top + scrollY") < 400
    screenshot(page, "compare")
    page.locator("#seed-A input").fill("2")
    expect(page.locator("#side-A")).to_be_hidden()
    expect(page.locator("#side-B")).to_be_visible()


def fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    until(page, lambda: page.evaluate("document.documentElement.scrollWidth") <= 390)
    assert page.locator("#method-A input").evaluate("name => name.scrollWidth <= name.clientWidth")
    screenshot(page, "narrow-compare")
    open_tab(page, "Runs")
    report = page.frame_locator("#report iframe")
    expect(report.locator("h1")).to_have_text("A first")
    choose(page, "#run", "trial")
    expect(report.locator("h1")).to_have_text("A trial")
    assert "ran" not in report.locator("body").inner_text()
    assert report.locator("table").evaluate("table => (table.scrollLeft = 100, table.scrollLeft)") > 0
    screenshot(page, "narrow-runs")
    open_tab(page, "Texture")
    screenshot(page, "narrow-result")
    open_tab(page, "Alignment")
    screenshot(page, "narrow-alignment")
    with page.expect_request(lambda request: "queue/join" in request.url and '["trial",' in request.post_data):
        open_tab(page, "Runs")


def chooses_a_part_and_a_pose(page):
    open_tab(page, "Texture")
    page.get_by_text("Choose another pose", exact=True).click()
    corrected(page, page.get_by_role("button", name="Pose 2").click)
    expect(page.locator("#status")).to_contain_text("Something has changed")
    page.get_by_text("Parts", exact=True).click()
    page.locator("#not input").click()
    expect(page.get_by_role("option").first).to_be_visible()
    page.locator("#not input").fill("*")
    page.locator("#not input").press("Enter")
    expect(page.locator("#status")).to_contain_text("leave no surface to texture")


def test_a_tour_of_the_example(page, tmp_path):
    """One page serves all these steps, since each needs the slow work of those before it."""
    refuses_bad_input(page, tmp_path)
    paints_and_undoes(page)
    cancels_and_then_textures(page)
    shows_the_result(page)
    compares(page)
    fits_a_phone(page)
    chooses_a_part_and_a_pose(page)
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()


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
            Client(address[0], verbose=False, download_files=folder).predict(*files, api_name="/texture")
        ).mesh

    colours = RED, GREEN
    with ThreadPoolExecutor(2) as pool:
        for number, mesh in enumerate(pool.map(ask, range(2))):
            assert np.ptp(mesh.bounds[:, 1]) == 2 + number
            np.testing.assert_allclose(
                mesh.attributes(np.array([0]), np.full((1, 3), 1 / 3))[0, :3] ** 2.2, colours[number], atol=0.05
            )
    client = Client(address[0], verbose=False)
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


def test_it_serves_no_other_file_and_answers_to_no_other_name(address):
    url, folder = address
    for request in (
        f"{url}/gradio_api/file={folder}/runs/trial/report.html",
        urllib.request.Request(url, headers={"Host": "other.test"}),
    ):
        with pytest.raises(urllib.error.HTTPError, match=r"40[03]"):
            LOCAL.open(request)
