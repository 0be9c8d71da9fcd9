import json
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy.spatial.transform import Rotation
from videos import blotches

from texbender.capture.inputs import frames_in
from texbender.capture.poses import pose_files, with_poses
from texbender.errors import InputError

SIZE = 160, 120
TURN = Rotation.from_rotvec([0.3, -0.5, 0.2])
SHIFT = np.array([0.2, -0.1, 4.0])
POINTS = TURN.inv().apply(np.random.default_rng(0).uniform([-1.3, -1, 3.5], [1.3, 1, 4.5], (30, 3)) - SHIFT)
OPENCV = [150.0, 155.0, 82.0, 57.0, -0.1, 0.03, 0.01, -0.02]
MODEL_NUMBERS = {"SIMPLE_RADIAL": 2, "OPENCV": 4, "OPENCV_FISHEYE": 5, "FULL_OPENCV": 6}


def write_pictures(folder, names, size=SIZE, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(blotches(0, 64)).resize(size).save(folder / name, exif=exif)
    return [frame for name in names for frame in frames_in(folder / name)]


def write_model(folder, names, model="OPENCV", parameters=OPENCV, size=SIZE, binary=False):
    """Image number n lies n further along x, so that a test can tell which a frame was given."""
    folder.mkdir(parents=True, exist_ok=True)
    poses = [[*TURN.as_quat(scalar_first=True), *(SHIFT + np.array([n, 0, 0]))] for n in range(len(names))]
    if binary:
        camera = struct.pack(f"<QIiQQ{len(parameters)}d", 1, 7, MODEL_NUMBERS[model], *size, *parameters)
        points = struct.pack("<Qddqddq", 2, 1, 2, -1, 3, 4, 5)
        images = [struct.pack("<I7dI", 1, *poses[n], 7) + f"{name}\0".encode() + points for n, name in enumerate(names)]
        (folder / "cameras.bin").write_bytes(camera)
        (folder / "images.bin").write_bytes(struct.pack("<Q", len(names)) + b"".join(images))
    else:
        points = ["", "1.5 2.5 -1 3.5 4.5 12 1 2 3 4 5 6"]
        lines = [f"{n} {' '.join(map(str, poses[n]))} 7 {name}\r\n{points[n % 2]}\r\n" for n, name in enumerate(names)]
        (folder / "cameras.txt").write_text(f"# a list\n7 {model} {' '.join(map(str, [*size, *parameters]))}\n")
        (folder / "images.txt").write_bytes(("\ufeff# a list\r\n" + "".join(lines)).encode())
    return folder


def pixels_of(camera):
    turn = cv2.Rodrigues(camera.rotation)[0]
    pixels = cv2.projectPoints(POINTS, turn, camera.translation, camera.K, np.array(camera.distortion))[0][:, 0]
    return pixels * [-1, 1] + [camera.width - 1, 0] if camera.mirrored else pixels


def true_pixels(parameters=OPENCV, project=cv2.projectPoints):
    fx, fy, cx, cy, *coefficients = parameters
    K = np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])
    return project(POINTS[:, None], TURN.as_rotvec(), SHIFT, K, np.array(coefficients, float))[0][:, 0]


def numbers_of(frames):
    return [frame.posed and round(frame.posed.translation[0] - SHIFT[0]) for frame in frames]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("model", "parameters", "expected"),
    [
        ("SIMPLE_RADIAL", [150, 82, 57, 0.1], true_pixels([150, 150, 82, 57, 0.1, 0, 0, 0])),
        ("OPENCV", OPENCV, true_pixels()),
        ("FULL_OPENCV", [*OPENCV, 0.01, 0.02, 0.05, 0.01], true_pixels([*OPENCV, 0.01, 0.02, 0.05, 0.01])),
        ("OPENCV_FISHEYE", OPENCV, true_pixels(OPENCV, cv2.fisheye.projectPoints)),
    ],
)
def test_a_colmap_camera_projects_as_its_model_does(tmp_path, binary, model, parameters, expected):
    write_model(tmp_path / "sparse/0", ["a.jpg"], model, parameters, binary=binary)
    (frame,) = with_poses(write_pictures(tmp_path, ["a.jpg"]), tmp_path)
    assert np.abs(pixels_of(frame.posed) - expected).max() < 0.05
    assert [file.stem for file in pose_files(tmp_path)] == ["cameras", "images"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_pose_follows_its_picture_through_exif_and_resizing(tmp_path, orientation):
    frames = write_pictures(tmp_path, ["a.jpg"], (80, 60), orientation)
    (frame,) = with_poses(frames, write_model(tmp_path, ["a.jpg"]) / "images.txt")
    assert (frame.posed.width, frame.posed.height) == frame.full_size
    # Pillow turns a picture of each pixel's own place, in the model's pixels.
    for axis, places in enumerate(np.meshgrid(np.arange(80), np.arange(60))):
        image = Image.fromarray(np.float32(2 * places + 0.5))
        image.getexif()[0x0112] = orientation
        upright = np.asarray(ImageOps.exif_transpose(image))
        found = cv2.remap(upright, np.float32(pixels_of(frame.posed))[None], None, cv2.INTER_LINEAR)[0]
        assert np.abs(found - true_pixels()[:, axis]).max() < 0.1


def test_poses_made_on_upright_copies_are_not_turned_again(tmp_path):
    frames = write_pictures(tmp_path, ["a.jpg"], SIZE[::-1], 6) + write_pictures(tmp_path, ["b.jpg"], SIZE, 3)
    for frame in with_poses(frames, write_model(tmp_path, ["a.jpg", "b.jpg"])):
        assert np.allclose(frame.posed.rotation, TURN.as_matrix())


@pytest.mark.parametrize("binary", [False, True])
def test_names_match_as_people_have_them(tmp_path, binary):
    listed = ["IMG 1.JPG", "cafe\u0301.jpg", "left\\0.png", "right/0.png", "scan.v2.jpg", "left/1.png"]
    given = ["small/img 1.png", "caf\u00e9.jpg", "right/0.png", "left/0.png", "scan.v2.jpg", "left/1.png"]
    frames = write_pictures(tmp_path, [*given, "right/1.png", "unplaced.jpg"])
    posed = with_poses(frames, write_model(tmp_path, listed, binary=binary))
    assert numbers_of(posed) == [0, 1, 3, 2, 4, 5, None, None]


def test_the_model_that_names_most_pictures_is_taken(tmp_path):
    write_model(tmp_path / "sparse/0", ["a.jpg"])
    write_model(tmp_path / "sparse/1", ["b.jpg", "c.jpg"])
    assert numbers_of(with_poses(write_pictures(tmp_path, ["a.jpg", "b.jpg", "c.jpg"]), tmp_path)) == [None, 0, 1]


@pytest.mark.parametrize("style", ["nerf", "instant-ngp", "nerfstudio"])
def test_a_transforms_file_gives_the_same_camera(tmp_path, style):
    matrix = np.eye(4)
    matrix[:3] = np.c_[TURN.inv().as_matrix() * [1, -1, -1], -TURN.inv().apply(SHIFT)]
    entry = {"file_path": "./train/r_0", "transform_matrix": matrix.tolist()}
    lens = dict(zip(["fl_x", "fl_y", "cx", "cy", "k1", "k2", "p1", "p2"], OPENCV, strict=True)) | {"w": 160.0, "h": 120}
    stored = {
        "nerf": {"camera_angle_x": 2 * np.arctan(80 / 150), "frames": [entry | {"rotation": 0.1}]},
        "instant-ngp": lens | {"camera_angle_x": 1.0, "aabb_scale": 4, "frames": [entry]},
        "nerfstudio": {"camera_model": "OPENCV", "fl_x": 99, "frames": [entry | lens]},
    }
    name = "transforms_train.json" if style == "nerf" else "transforms.json"
    (tmp_path / name).write_text(json.dumps(stored[style]))
    (frame,) = with_poses(write_pictures(tmp_path, ["train/r_0.png"]), tmp_path)
    expected = true_pixels([150, 150, 80, 60, 0, 0, 0, 0]) if style == "nerf" else true_pixels()
    assert np.allclose(pixels_of(frame.posed), expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"names": ["frame_00001.jpg"]}, "such as frame_00001.jpg, and name none"),
        ({"names": ["left/a.jpg", "right/a.jpg"]}, "could be its left/a.jpg or its right/a.jpg"),
        ({"size": (160, 90)}, "is 160×90 pixels, but that picture is 160×120"),
        ({"model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR is not supported"),
        ({"model": "FISHEYE", "parameters": [45, 45, 80, 60]}, "too wide"),
        ({"parameters": OPENCV[:3]}, "has 8 parameters"),
    ],
)
def test_poses_that_cannot_be_used_say_why(tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        with_poses(write_pictures(tmp_path, ["a.jpg"]), write_model(tmp_path, **{"names": ["a.jpg"]} | model))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.booleans(), st.integers(0, 1), st.integers(0, 200), st.binary(max_size=4), st.booleans())
def test_a_damaged_model_is_read_or_refused(tmp_path_factory, binary, which, place, noise, is_cut):
    folder = write_model(tmp_path_factory.mktemp("model"), ["a.jpg"], binary=binary)
    file = pose_files(folder)[which]
    data = file.read_bytes()
    place %= len(data)
    file.write_bytes(data[:place] + noise + (b"" if is_cut else data[place + len(noise) :]))
    try:
        (frame,) = with_poses(write_pictures(folder, ["a.jpg"]), folder)
    except InputError as error:
        assert str(folder) in str(error)
    else:
        assert np.isfinite(frame.posed.K).all() and np.isfinite(frame.posed.mesh_to_camera).all()
