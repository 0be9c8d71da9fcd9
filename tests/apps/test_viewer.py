"""The viewer in real browsers. The server runs in this process, so that a test can hold a job half way."""

import json
import os
import shutil
import socket
import threading
import urllib.error
import urllib.request
import zipfile
from contextlib import ExitStack
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from browsers import PATIENCE, PROGRAMS, Page, Relay, started, until
from mirror import serving
from photographs import clutter, on_background, printed
from PIL import Image, ImageDraw
from scenes import RED, box, camera_for, colours_seen, photograph, plain, save, trace, truck, truck_paint
from selenium.webdriver import Keys
from videos import walk_round

from texbender.alignment.outlines import overlap_of
from texbender.alignment.segmentation import weights
from texbender.apps.viewer import drawings
from texbender.apps.viewer.jobs import Job
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.server import ServerSettings, launched
from texbender.apps.viewer.visits import Visits
from texbender.arrays import to_srgb
from texbender.assets.building import add_object, add_primitive, new_document
from texbender.assets.loading import load_asset
from texbender.renderers.camera import Camera

os.environ.update(GRADIO_ANALYTICS_ENABLED="False", HF_HUB_DISABLE_TELEMETRY="1")
LOADING = {"model": "auto", "adapter": None, "resolution": None, "dinov3": None, "device": "cpu"}
WIDE_TABLE = "<table><tr>" + "<td>unbreakable_heading</td>" * 12 + "</tr></table>"
MESH_INPUT = "#meshes input"
PICTURE_INPUT = "#pictures input[multiple]"

in_both = pytest.mark.parametrize("page", PROGRAMS, indirect=True)


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    for name in ("first", "trial"):
        (runs / name).mkdir()
        report = f'<h1>A {name}</h1><script>document.write("ran")</script>{WIDE_TABLE}<img src="sheets/1.png">'
        (runs / name / "report.html").write_text(report)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    visits = Visits(SharedResources(LOADING, tmp_path_factory.mktemp("server")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        app = launched(ServerSettings(port=port, runs=runs, max_upload_mb=20), visits)
        relay = Relay(port)
        yield SimpleNamespace(relay=relay, address=relay.address, runs=runs, app=app.app)
        relay.close()
        visits.end_idle(0)
        app.close(verbose=False)


@pytest.fixture(scope="module")
def browsers(tmp_path_factory):
    """Each browser starts once, when it is first needed."""

    @cache
    def page_in(name):
        downloads = tmp_path_factory.mktemp("downloads")
        page = Page(started(name, downloads, stack), downloads)
        page.driver.set_window_size(1280, 900)
        return page

    with ExitStack() as stack:
        yield page_in


@pytest.fixture
def page(request, viewer, browsers):
    name = getattr(request, "param", "chromium")
    page = browsers(name)
    page.driver.get(viewer.address)
    page.find("main:not([inert])")
    yield page
    viewer.relay.is_cut = False
    page.screenshot(f"end-of-{request.node.originalname}")
    page.run("sessionStorage.clear()")
    page.driver.delete_all_cookies()
    page.driver.get("about:blank")
    if name == "chromium":
        page.look_like(1280, 800)
        faults = [entry for entry in page.driver.get_log("browser") if entry["source"] != "network"]
        assert not faults  # a script's errors, and anything that the page's policy had to block


@pytest.fixture
def gate(monkeypatch):
    """Holds each job at the `stage`, until it is `opened`."""
    gate = SimpleNamespace(stage="project", opened=threading.Event(), jobs=set())
    advance = Job.advance

    def held(job, stage, fraction):
        advance(job, stage, fraction)
        if stage == gate.stage:
            gate.jobs.add(job)
            gate.opened.wait(PATIENCE)

    monkeypatch.setattr(Job, "advance", held)
    yield gate
    gate.opened.set()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A truck in two nodes, a folder with two pictures of it, and a video of a box."""
    folder = tmp_path_factory.mktemp("files")
    shape = truck()
    document = new_document()
    for name, faces in (("node_4", shape.faces[:24]), ("<b>wheels", shape.faces[24:])):
        add_object(document, name, [add_primitive(document, {"POSITION": np.asarray(shape.vertices)}, faces, None)])
    (folder / "truck.glb").write_bytes(document.to_glb())
    (folder / "shoot").mkdir()
    for side, azimuth in (("front", 55), ("back", 215)):
        photograph(shape, camera_for(shape, azimuth, size=128), truck_paint).save(folder / "shoot" / f"{side}.png")
    carton = box((1.0, 1.4, 0.7))
    return SimpleNamespace(
        truck=folder / "truck.glb",
        shoot=folder / "shoot",
        front=folder / "shoot" / "front.png",
        carton=carton,
        box=save(carton, folder / "box.glb"),
        video=walk_round(folder / "walk.mp4", carton),
    )


def give(page, mesh, picture):
    page.upload(MESH_INPUT, mesh)
    page.upload(PICTURE_INPUT, picture)


def ask_for_small_maps(page):
    """Smaller than any on the list, to be quick."""
    page.press("Advanced")
    page.run("document.querySelector('[name=texture_size]').add(new Option('128'))")
    page.choose("[name=texture_size]", "128")
    page.press("Advanced")


def textured(page, words="Done"):
    page.click("#start")
    page.says("#status", words)
    page.shown("#download")


def reddish(red, green, blue):
    return red > np.maximum(green, blue) + 50


def greenish(red, green, blue):
    return reddish(green, red, blue)


def magenta(red, green, blue):
    return np.minimum(red, blue) > green + 50


def cyan(red, green, blue):
    return (np.minimum(green, blue) > red + 50) & (green > 0.6 * blue)


def drawn(page, stage, is_wanted):
    """Waits until a 3D view shows some pixels of a colour, and returns its picture."""
    until(lambda: page.shown(stage).get_attribute("aria-busy") == "false")
    assert not page.find(f"{stage} p").text
    return until(lambda: [pixels] if is_wanted(*(pixels := page.pixels(stage)).T).sum() > 50 else None)[0]


def corrected(page, action):
    """Does something on the Alignment tab, and waits until its outline has changed and settled."""
    before = page.find("#overlay").get_attribute("src")
    action()
    until(lambda: page.find("#overlay").get_attribute("src") != before)
    until(lambda: page.find("#board").get_attribute("aria-busy") == "false")


@in_both
def test_work_and_its_job_outlast_a_cut_a_reload_and_a_closed_tab(page, viewer, files, gate, assert_valid):
    relay = viewer.relay
    page.upload(MESH_INPUT, files.truck)
    page.says("#status", "Add a picture")
    relay.cut_after = b'"into":"pictures"'  # so the page cannot know that it was heard, and says it again
    page.upload(PICTURE_INPUT, files.front)
    page.shown("#offline")
    relay.is_cut = False
    page.says("#verdict", "Placed")
    ask_for_small_maps(page)
    page.click("#start")
    page.says("#status", "Projecting")

    page.driver.refresh()
    page.says("#status", "Projecting")
    assert page.find("#cancel").is_enabled() and len(page.all("#pictures li")) == 1
    assert page.find("[name=texture_size]").get_attribute("value") == "128"

    relay.is_cut = True
    page.shown("#offline")
    relay.is_cut = False
    until(lambda: not page.is_shown("#offline"))
    page.says("#status", "Projecting")

    old = page.driver.current_window_handle
    page.driver.switch_to.new_window("tab")
    new = page.driver.current_window_handle
    page.driver.switch_to.window(old)
    page.driver.close()
    page.driver.switch_to.window(new)
    gate.opened.set()
    page.driver.get(viewer.address)
    page.says("#status", "Done, by projection")
    assert len(gate.jobs) == 1
    assert_valid(page.downloaded("Download"))

    page.driver.delete_all_cookies()
    page.driver.refresh()
    page.find("main:not([inert])")
    assert not page.all("#meshes li")


@in_both
def test_a_video_from_upload_to_download(page, files, assert_valid):
    give(page, files.box, files.video)
    until(lambda: len(page.all("#shots button")) > 6)
    assert {button.text for button in page.all("#shots button")} == {"Placed"}
    page.all("#shots button")[2].click()
    page.says("#verdict", page.all("#shots button")[2].get_attribute("title"))
    assert page.shown("#overlay") and outline_on_screen(page).mean() > 0.1
    page.pointer("#cameras-stage").click_and_hold().move_by_offset(0, -70).release().perform()
    drawn(page, "#cameras-stage", magenta)  # its underside
    page.screenshot("video")
    ask_for_small_maps(page)
    textured(page)
    page.press("Match")
    until(lambda: len(page.all("#matches button")) > 1)
    first = page.image("#wipe img")
    page.all("#matches button")[1].click()
    until(lambda: not np.array_equal(page.image("#wipe img"), first))
    page.screenshot("match")

    glb = page.downloaded("Download")
    assert_valid(glb)
    page.press("Maps, report and command")
    views = json.loads(page.downloaded("Report").read_text())["views"]
    assert len(views) == len(page.all("#shots button"))
    for view in (views[0], views[-1]):  # the box may be turned half round, so each frame's own camera is taken
        true_camera = camera_for(files.carton, 20 + 25 * view["frame"])
        found = Camera.from_json(view["camera"], "camera")
        points, colours = colours_seen(glb, found)
        in_truth = (points @ found.rotation.T) @ true_camera.rotation
        assert np.corrcoef(colours.ravel(), printed(0, 4000)(in_truth).ravel())[0, 1] > 0.5


@in_both
def test_when_sam_cannot_be_downloaded_the_page_says_so_and_goes_on(page, tmp_path, monkeypatch):
    from huggingface_hub import constants

    shape = box((1, 2, 3))
    picture = photograph(shape, camera_for(shape, size=100), plain(RED))
    on_background(picture, clutter((160, 160), seed=1).convert("L"), (30, 30)).save(tmp_path / "box.png")
    with serving({}, tmp_path / "hub", weights.REVISION) as mirror:
        hub = f"http://127.0.0.1:{mirror.server_port}"
        monkeypatch.delenv(weights.FOLDER_VARIABLE, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub + "/{repo_id}/resolve/{revision}/{filename}")
        give(page, save(shape, tmp_path / "box.glb"), tmp_path / "box.png")
        page.says("#status", "Check the alignment")
    page.says("#status", f"Cannot download {weights.REPOSITORY}")
    page.says("#verdict", "SAM 2.1")
    assert "Downloading" not in page.find("#status").text
    page.screenshot("no-sam")
    ask_for_small_maps(page)
    textured(page)
    colours = colours_seen(page.downloaded("Download"), camera_for(shape, size=32))[1]
    assert reddish(*(255 * to_srgb(colours)).T).mean() > 0.9


def outline_on_screen(page):
    """[H, W]: what the yellow line encloses."""
    yellow = np.abs(page.image("#overlay") - (255, 220, 0)).max(2) < 60
    contours, _ = cv2.findContours(yellow.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    filled = cv2.drawContours(np.zeros(yellow.shape, np.uint8), [max(contours, key=cv2.contourArea)], -1, 1, -1)
    return cv2.erode(filled, np.ones((3, 3), np.uint8)) > 0


def check_download(page, outline, photos, assert_valid):
    """The file, from the report's camera, has the outline that was on screen and the colours of the picture."""
    glb = page.downloaded("Download")
    stored = json.loads(page.downloaded("Report").read_text())["views"][0]["camera"]
    camera = Camera.from_json(stored, "camera").resized(*outline.shape[::-1])
    mesh = load_asset(glb).mesh
    covered = trace(mesh.vertices, mesh.faces, camera)[1].reshape(outline.shape)
    assert overlap_of(covered, outline) > 0.97
    pixels, mask = (
        np.asarray(Image.open(photos / name).convert("RGB").resize(outline.shape[::-1]))[covered]
        for name in ("image.jpg", "mask.png")
    )
    colours = to_srgb(colours_seen(glb, camera)[1])
    # The picture's shading is rightly absent from the file, so hues are compared. A camera 20° off gives 0.6 to 0.7.
    blue_shares = [rgb[:, 2] / (rgb.sum(1) + 1e-6) for rgb in (colours, pixels)]
    assert np.corrcoef(np.array(blue_shares)[:, mask[:, 0] > 127])[0, 1] > 0.75
    assert_valid(glb)


def test_from_upload_through_a_click_and_a_turn_to_the_file(page, shared, assert_valid):
    photos = shared / "assets" / "photos" / "shampoo"
    give(page, photos / "mesh.glb", photos / "image.jpg")
    page.says("#status", "then press Texture")
    page.image("#overlay")
    corrected(page, page.pointer("#strokes", 0.485, 0.43).click().perform)
    clicked = outline_on_screen(page)
    truth = np.asarray(Image.open(photos / "mask.png").convert("L").resize(clicked.shape[::-1])) > 127
    assert overlap_of(clicked, truth) > 0.9

    page.press("Turn the mesh")
    corrected(page, lambda: page.find("[aria-label=Around]").send_keys(Keys.RIGHT))
    corrected(page, lambda: page.type("[aria-label='Roll, in degrees']", "3"))
    turned = outline_on_screen(page)
    assert overlap_of(turned, clicked) < 0.95

    page.press("Advanced")
    page.choose("[name=texture_size]", "512")
    page.press("Advanced")
    textured(page, "Done, by projection")
    page.press("Maps, report and command")
    check_download(page, turned, photos, assert_valid)

    page.click("#closed-loop")
    page.says("#status", "Something has changed")
    assert not page.is_shown("#download")
    textured(page, "Done, by the closed loop")
    page.says("#steps", "Error at step")
    assert page.image("#guess").std() > 0
    page.screenshot("closed-loop")
    check_download(page, turned, photos, assert_valid)


def takes_files(page, files, folder):
    (folder / "bad.glb").write_bytes(b"glTF")
    page.upload(MESH_INPUT, folder / "bad.glb")
    page.says("#status", "Cannot read bad.glb: it is shorter than its header says")
    page.upload("#pictures input[webkitdirectory]", files.shoot)
    page.click("[aria-label='Remove shoot']")
    until(lambda: not page.all("#pictures li"))
    page.drop_folder("#pictures", files.shoot)
    page.says("#pictures", "shoot")
    page.drop("#meshes", files.truck)  # on a filled box
    until(lambda: len(page.all("#shots button")) == 2)
    assert [item.text for item in page.all(".drop li span")] == ["truck.glb", "shoot"]
    page.press("Try the example")
    page.driver.switch_to.alert.dismiss()
    ask_for_small_maps(page)


def corrects(page):
    page.press("Choose another pose")
    page.says("#poses button:first-child", "In use")
    before = page.image("#overlay")
    corrected(page, lambda: page.click("#poses button:nth-child(2)"))
    page.says("#poses button:nth-child(2)", "In use")
    page.press("Paint")
    corrected(page, page.pointer("#strokes", 0.1, 0.1).click_and_hold().move_by_offset(9, 9).release().perform)
    until(page.find("#poses button:nth-child(2)").is_enabled)
    page.says("#poses button:nth-child(2)", "In use")
    page.screenshot("poses")
    for _ in range(2):
        corrected(page, lambda: page.press("Undo"))
    assert np.array_equal(page.image("#overlay"), before)
    page.press("Zoom")
    page.click("#shots button:nth-child(2)")
    assert page.find("#zoom").get_attribute("aria-pressed") == "false"


def names_a_wrong_value(page):
    page.press("Metal and roughness")
    page.type("[name=metallic]", "2")
    page.press("Metal and roughness")
    page.click("#start")
    page.says("#settings", "Metalness must be from 0 to 1")
    assert not page.find("#cancel").is_enabled()
    page.type("[name=metallic]", "")
    page.type("[name=roughness]", "0.55")
    page.press("Metal and roughness")


def fills_a_part(page):
    page.press("Mesh")
    drawn(page, "#mesh-stage", lambda red, *_: red < 200)
    page.pointer("#mesh-stage").click().perform()
    until(lambda: page.find("#part").get_attribute("value") == "node_4")
    drawn(page, "#mesh-stage", reddish)
    page.type("#part", "<b>wheels")
    page.run("document.getElementById('colour').value = '#00ff00'")
    page.press("Fill with this colour")
    page.says("#part-choices", "<b>wheels is filled with #00ff00")
    drawn(page, "#mesh-stage", greenish)
    page.screenshot("parts")


def shows_the_result(page, gate):
    page.click("#start")
    page.says("#status", "Projecting")
    page.click("#cancel")
    page.says("#status", "Stopping")
    gate.opened.set()
    page.says("#status", "Cancelled")
    textured(page)
    first = drawn(page, "#result-stage", greenish)
    page.pointer("#result-stage").click_and_hold().move_by_offset(-150, -60).release().perform()
    turned = until(lambda: [now] if not np.array_equal(now := page.pixels("#result-stage"), first) else None)[0]
    page.click("#marks")
    drawn(page, "#result-stage", cyan)
    marked = drawn(page, "#result-stage", magenta)
    assert overlap_of(*((pixels != pixels[20, 20]).any(2) for pixels in (turned, marked))) > 0.99
    page.screenshot("marks")
    page.click("#marks")

    gate.opened.clear()
    gate.stage = "relight"
    page.press("Light")
    page.says("#status", "in that light")
    page.click("#cancel")
    page.shown("#relight")
    assert "Rendering" not in page.find("#light").text
    gate.opened.set()
    page.choose("#lights select", "Night")
    page.says("#lighting", "Night, 30°")
    assert page.image("#lit").std() > 0
    page.press("Turntable")
    page.press("Make a turntable")
    until(lambda: page.run("return document.querySelector('#movie video')?.played.length"))
    page.press("3D")


def downloads_for_each_target(page):
    for label, suffix in (("Web (small GLB)", ".glb"), ("AR (USDZ)", ".usdz"), ("Print (3MF)", ".3mf")):
        page.choose("[name=format]", label)
        assert page.downloaded("Download").suffix == suffix
    for label, texture in (("Unity (GLB)", "MaskMap"), ("Unreal (GLB)", "ORM")):
        page.choose("[name=format]", label)
        assert any(texture in name for name in zipfile.ZipFile(page.downloaded("Download")).namelist())
    page.screenshot("exports")
    page.choose("[name=format]", "GLB")


def saves_and_opens(page):
    glb = page.downloaded("Download").read_bytes()
    saved = page.downloaded("Save the session")
    page.press("Start over")
    until(lambda: not page.all("#meshes li"))
    page.upload("#open", saved)
    page.says("#meshes", "truck.texbender")
    textured(page)
    assert page.downloaded("Download").read_bytes() == glb


def touches_up(page, folder):
    def yellow(red, green, blue):
        return np.minimum(red, green) > blue + 100

    page.click("#result-stage button")
    page.press("Touch up")
    view = Image.open(page.downloaded("Download this view"))
    middle = np.array(view.size) / 2
    ImageDraw.Draw(view).ellipse([*(middle - 16), *(middle + 16)], "yellow")
    view.save(folder / "painted.png")
    page.drop("#result-touch-up .drop", folder / "painted.png")
    page.says("#pictures", "painted.png")
    page.says("#status", "Done")
    pixels = drawn(page, "#result-stage", yellow)
    assert np.argwhere(yellow(*pixels.T)).mean(0) == pytest.approx(np.array(pixels.shape[1::-1]) / 2, abs=3)
    page.click("#before")
    until(lambda: 0.4 < yellow(*page.pixels("#result-stage").T).sum() / yellow(*pixels.T).sum() < 0.6)
    page.screenshot("touch-up")
    page.press("Go back to truck.texbender")
    page.driver.switch_to.alert.accept()
    page.says("#pictures", "shoot")


def compares(page):
    page.press("Compare")
    page.choose("#side-B select", "Projection")
    page.click("#compare")
    page.says("#side-B", "Done")
    drawn(page, "#side-B .stage", reddish)
    page.screenshot("compare")
    page.type("#side-A input", "2")
    page.says("#side-A", "Something has changed")
    assert not page.is_shown("#side-A .stage") and page.is_shown("#side-B .stage")
    page.click("[aria-controls=texture-page]")


def fits_a_phone(page):
    page.look_like(390, 700, "dark")
    page.press("Metal and roughness")
    page.type("[name=roughness]", "0.3")
    page.run("scrollTo(0, 0)")
    page.says("#status", "Something has changed")
    page.click("#start")
    page.shown("#to-result")
    page.screenshot("phone-ready")
    page.click("#to-result")
    until(lambda: not page.is_shown("#to-result"))
    assert page.run("return document.getElementById('download').getBoundingClientRect().bottom") < 700
    too_small = """return [...document.querySelectorAll("button, .button, summary, select, label:has([type=checkbox])")]
        .filter((own) => own.checkVisibility() && Math.min(own.offsetWidth, own.offsetHeight) < 44)
        .map((own) => own.outerHTML)"""
    for tab in ("Result", "Mesh", "Alignment", "Compare"):
        page.press(tab)
        assert page.run("return document.body.scrollWidth") <= 390 and not page.run(too_small)
        page.screenshot(f"phone-{tab}")


def test_a_tour(page, files, gate, tmp_path, monkeypatch):
    """One page serves all these steps, since each needs the slow work of those before it."""
    monkeypatch.setattr(drawings, "_TURNTABLE_FRAMES", 2)
    monkeypatch.setattr(drawings, "_TURNTABLE_SIDE", 64)
    monkeypatch.setattr(drawings, "_LIT_SIDE", 64)
    monkeypatch.setattr("texbender.apps.viewer.products._PAINT_SIDE", 400)
    takes_files(page, files, tmp_path)
    corrects(page)
    names_a_wrong_value(page)
    fills_a_part(page)
    shows_the_result(page, gate)
    downloads_for_each_target(page)
    saves_and_opens(page)
    touches_up(page, tmp_path)
    compares(page)
    fits_a_phone(page)


def test_runs_say_what_is_missing(page, viewer):
    page.press("Runs")
    until(lambda: page.all("#run option"))
    page.choose("#run", "trial")
    page.driver.switch_to.frame(page.find("#report iframe[src$=trial]"))
    page.says("h1", "A trial")
    assert "sheets/1.png is missing" in page.find("body").text and "ran" not in page.find("body").text
    page.driver.switch_to.default_content()
    shutil.rmtree(viewer.runs / "first")
    page.choose("#run", "first")
    page.says("#report", "first is no longer in the folder of runs")
    assert not page.all("#report iframe")


def test_the_password_is_asked_for_first(page, viewer, monkeypatch):
    monkeypatch.setattr(viewer.app, "auth", lambda _, password: password == "right")
    page.driver.refresh()
    page.type("[name=password]", "wrong")
    page.press("Enter")
    page.says("#login", "That is not the password")
    page.screenshot("login")
    page.type("[name=password]", "right")
    page.press("Enter")
    page.find("main:not([inert])")


def test_without_a_password_it_answers_to_no_other_name(viewer):
    request = urllib.request.Request(viewer.address, headers={"Host": "other.test"})
    with pytest.raises(urllib.error.HTTPError, match="400"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
