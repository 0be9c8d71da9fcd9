"""Chromium and Firefox through Selenium, and a network on loopback that can be cut."""

import base64
import contextlib
import io
import os
import shutil
import socket
import subprocess
import threading
import time

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.common import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.support.select import Select

PATIENCE = int(os.environ.get("TEXBENDER_PATIENCE", 300))  # seconds; only a failing test waits that long
PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr", "geckodriver", "Xvfb")}


def until(condition):
    """Waits for `condition` to give something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while True:
        with contextlib.suppress(NoSuchElementException, StaleElementReferenceException):
            if found := condition():
                return found
        assert time.monotonic() < deadline
        time.sleep(0.2)


@contextlib.contextmanager
def virtual_display():
    """Even headless, Firefox has no WebGL without one."""
    with subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f":{server.stdout.readline().strip()}"
        finally:
            server.terminate()


def started(name, downloads, stack):
    """A headless browser that can look up no host's name. It ends with the ExitStack."""
    browser, driver, *_ = programs = list(map(shutil.which, PROGRAMS[name]))
    if not all(programs):
        pytest.skip(f"needs {', '.join(PROGRAMS[name])}")
    if name == "chromium":
        options = webdriver.ChromeOptions()
        options.binary_location = browser
        for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "enable-unsafe-swiftshader", "no-proxy-server"):
            options.add_argument(f"--{flag}")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        many = {"profile.default_content_setting_values.automatic_downloads": 1}
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads), **many})
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        return stack.enter_context(webdriver.Chrome(options, webdriver.ChromeService(driver)))
    options = webdriver.FirefoxOptions()
    options.binary_location = browser
    options.add_argument("-headless")
    preferences = {"network.dns.disabled": True, "network.proxy.type": 0, "webgl.force-enabled": True}
    preferences |= {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    for key, value in preferences.items():
        options.set_preference(key, value)
    service = webdriver.FirefoxService(driver, env=os.environ | {"DISPLAY": stack.enter_context(virtual_display())})
    return stack.enter_context(webdriver.Firefox(options, service))


class Page:
    """What a user does in a browser. Elements are named by CSS selectors, and buttons also by their words."""

    def __init__(self, driver, downloads):
        self.driver = driver
        self.downloads = downloads

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def find(self, selector):
        return until(lambda: self.driver.find_element("css selector", selector))

    def shown(self, selector):
        return until(lambda: next((found for found in self.all(selector) if found.is_displayed()), None))

    def is_shown(self, selector):
        return any(found.is_displayed() for found in self.all(selector))

    def says(self, selector, words):
        until(lambda: words in self.find(selector).text)

    def click(self, selector):
        until(lambda: self.shown(selector).is_enabled() and self.shown(selector).click() is None)

    def press(self, words):
        path = f"//*[self::button or self::summary or self::a][normalize-space()='{words}']"
        find = self.driver.find_elements
        until(lambda: any(own.is_displayed() and own.is_enabled() and not own.click() for own in find("xpath", path)))

    def pointer(self, selector, x=0.5, y=0.5):
        """An action that has moved to these shares of an element's width and height."""
        element = self.shown(selector)
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        offset = round((x - 0.5) * element.size["width"]), round((y - 0.5) * element.size["height"])
        return webdriver.ActionChains(self.driver, duration=0).move_to_element_with_offset(element, *offset)

    def choose(self, selector, words):
        Select(self.shown(selector)).select_by_visible_text(words)

    def type(self, selector, text):
        keys = webdriver.Keys
        self.shown(selector).send_keys(keys.CONTROL, "a", keys.NULL, keys.DELETE, text, keys.TAB)

    def upload(self, selector, *paths):
        self.find(selector).send_keys("\n".join(map(str, paths)))

    def drop(self, selector, path):
        script = """
            const [box, name, data] = arguments;
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([Uint8Array.from(atob(data), (own) => own.charCodeAt(0))], name));
            box.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));"""
        self.run(script, self.shown(selector), path.name, base64.b64encode(path.read_bytes()).decode())

    def drop_folder(self, selector, path):
        """Chromium only."""
        box = self.shown(selector).rect
        place = {"x": box["x"] + 9, "y": box["y"] + 9 - self.run("return scrollY")}
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            self.driver.execute_cdp_cmd("Input.dispatchDragEvent", {"type": step, "data": data, **place})

    def downloaded(self, words):
        """The file that pressing `words` gives."""
        before = set(self.downloads.iterdir())
        self.press(words)

        def finished():
            new = set(self.downloads.iterdir()) - before
            is_whole = len(new) == 1 and not any(own.suffix in (".part", ".crdownload", "") for own in new)
            return is_whole and not (path := new.pop()).name.startswith(".") and path.stat().st_size and path

        return until(finished)

    def pixels(self, selector):
        """[H, W, 3] of an element on screen."""
        return np.asarray(Image.open(io.BytesIO(self.shown(selector).screenshot_as_png)).convert("RGB"), int)

    def image(self, selector):
        """[H, W, 3] of an img, at its own size."""
        script = """
            const [image] = arguments;
            if (!image.complete || !image.naturalWidth) return null;
            const canvas = Object.assign(document.createElement("canvas"), {width: image.naturalWidth, height: image.naturalHeight});
            canvas.getContext("2d").drawImage(image, 0, 0);
            return canvas.toDataURL().split(",")[1];"""  # noqa: E501
        data = until(lambda: self.run(script, self.find(selector)))
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB"), int)

    def look_like(self, width, height, scheme="light"):
        """Chromium only."""
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def screenshot(self, name):
        """For people to look at, if TEXBENDER_SCREENSHOTS names a folder."""
        if folder := os.environ.get("TEXBENDER_SCREENSHOTS"):
            time.sleep(1)
            self.driver.save_screenshot(f"{folder}/{self.driver.name}-{name}.png")


class Relay:
    """Passes connections on to a `port` of loopback, except while it is cut."""

    def __init__(self, port):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.is_cut = False
        self.cut_after = None  # bytes. The request that holds them arrives, and the cut then takes its answer.
        self.ends = set()
        threading.Thread(target=self.accept, args=(port,), daemon=True).start()

    def accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                if self.is_cut:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", port))
                self.ends.add(near)
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                is_last = self.cut_after and self.cut_after in data and source in self.ends
                if is_last:
                    self.cut_after = None
                    self.is_cut = True
                if self.is_cut and not is_last:
                    break
                target.sendall(data)
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.ends.discard(source)
        source.close()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
