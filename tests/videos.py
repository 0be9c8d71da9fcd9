"""Quick videos with a known motion and known colours."""

import subprocess

import cv2
import imageio_ffmpeg
import numpy as np
from photographs import on_background, printed
from scenes import camera_for, photograph


def encode(path, frames, *options, codec="libx264", rate=30, filters="format=yuv420p"):
    """Write `frames`, RGB of 8 or 16 bits, as a video. `options` are FFmpeg's, for the output."""
    frames = iter(frames)
    first = next(frames)
    depth = "rgb24" if first.dtype == np.uint8 else "rgb48le"
    source = [
        "-f",
        "rawvideo",
        "-pix_fmt",
        depth,
        "-s",
        "{}x{}".format(*first.shape[1::-1]),
        "-r",
        str(rate),
        "-i",
        "-",
    ]
    quick = ["-preset", "ultrafast", "-crf", "18"] if codec.startswith("libx26") else []
    command = ffmpeg(*source, "-vf", filters, "-c:v", codec, "-threads", "1", *quick, *options, path)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as encoder:
        encoder.stdin.write(first.tobytes())
        for frame in frames:
            encoder.stdin.write(frame.tobytes())
    assert encoder.returncode == 0
    return path


def walk_round(path, shape, frames=10, size=256):
    """A video that goes most of the way round `shape`, printed all over, before a plain backdrop."""
    cameras = [camera_for(shape, 20 + 25 * number, size=size) for number in range(frames)]
    pictures = (
        on_background(photograph(shape, camera, printed(0, 4000), ambient=0.7), "#b9bcc2") for camera in cameras
    )
    return encode(path, (np.asarray(picture.convert("RGB")) for picture in pictures))


def ffmpeg(*words):
    return [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", *map(str, words)]


def blotches(seed, size=512):
    """[size, size, 3] bytes, with detail at several scales."""
    random = np.random.default_rng(seed)
    layers = [random.normal(size=(cells, cells, 3)).astype(np.float32) for cells in (8, 32, 96)]
    mixed = sum(cv2.resize(layer, (size, size), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return (128 + 35 * mixed).clip(0, 255).astype(np.uint8)


class Scene:
    """A printed box or ball on a floor, ray-traced with no light."""

    def __init__(self, shape="box", distance=5.0, elevation=25, size=(480, 270), plain_floor=False, seed=0):
        self.shape, self.distance, self.elevation = shape, distance, np.radians(elevation)
        self.print = blotches(seed)
        self.floor = np.full((8, 8, 3), 200, np.uint8) if plain_floor else blotches(seed + 1)
        x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) - side / 2 for side in size))
        self.rays = np.dstack([x, -y, np.full_like(x, -0.8 * max(size))])

    def picture(self, camera_degrees, object_degrees=0.0, shake=(0, 0)):
        """From a camera so far around the object, which has turned so far, and is aimed off by `shake` radians."""
        tilt = _turned(-self.elevation, 0)
        eye = tilt @ np.float32([0, 0, self.distance])
        aim = tilt @ _turned(shake[0], 0) @ _turned(shake[1], 1)
        around = _turned(np.radians(camera_degrees), 1)
        start, rays = around @ eye, cv2.transform(self.rays, around @ aim)
        below = np.minimum(rays[..., 1], -1)
        ground = start[::2] + rays[..., ::2] * ((-1 - start[1]) / below)[..., None]
        wall = np.dstack([np.arctan2(rays[..., 0], rays[..., 2]), rays[..., 1] / np.hypot(rays[..., 0], rays[..., 2])])
        is_near = np.hypot(ground[..., :1], ground[..., 1:]) < 8
        picture = _looked_up(self.floor, np.where(is_near, ground * 20, wall * 1024 / np.pi))
        around = _turned(np.radians(camera_degrees - object_degrees), 1)
        start, rays = around @ eye, cv2.transform(self.rays, around @ aim)
        if self.shape == "ball":
            along, square = rays @ start, (rays * rays).sum(2)
            root = along**2 - square * (start @ start - 1)
            is_hit, depth = root > 0, (-along - np.sqrt(root.clip(0))) / square
        else:
            ends = [(side * np.float32([0.9, 1, 0.5]) - start) / (rays + 1e-6) for side in (-1, 1)]
            depth = np.maximum.reduce(np.minimum(*ends).transpose(2, 0, 1))
            is_hit = depth < np.minimum.reduce(np.maximum(*ends).transpose(2, 0, 1))
        points = start + rays * np.where(is_hit, depth, 0)[..., None]
        printed = _looked_up(self.print, cv2.transform(points, np.float32([[70, 10, 60], [10, 80, -40]])) + 256)
        return np.where(is_hit[..., None], printed, picture)


def _turned(angle, axis):
    return cv2.Rodrigues(np.eye(3)[axis] * angle)[0].astype(np.float32)


def _looked_up(texture, places):
    return cv2.remap(texture, places.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
