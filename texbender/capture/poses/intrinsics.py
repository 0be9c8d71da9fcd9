"""COLMAP's camera models, each as a pinhole with OpenCV's five coefficients of distortion."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array, length
from texbender.renderers.camera import Camera

# Each model's parameters, in the order of the models' numbers.
PARAMETERS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 d1 d2 d3",
    "FOV": "fx fy cx cy omega",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1",
    "RAD_TAN_THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 k3 k4 k5 k6 p2 p1 sx1 sx2 sy1 sy2",
    "SIMPLE_DIVISION": "f cx cy division",
    "DIVISION": "fx fy cx cy division",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "EUCM": "fx fy cx cy alpha beta",
}

_COEFFICIENTS = "k1", "k2", "p1", "p2", "k3"
_WIDEST = np.radians(75)  # from the axis, of the rays that a lens is fitted on
_RAYS = 48, 300  # directions around the axis, and angles from it
_MOST_MISFIT = 0.002  # root mean square, in lengths of the longer side


@dataclass(frozen=True)
class PosedImage:
    """One entry of a pose file."""

    name: str  # as the file has it
    camera: Callable[[tuple[int, int]], Camera]  # given the picture's size, for a file that states none


def camera_of(model: str, size: tuple[int, int], values: Mapping[str, float]) -> Camera:
    """A camera at the origin. A lens that no pinhole can stand for raises a ValueError.

    Args:
        model: A key of `PARAMETERS`.
        size: Width and height.
        values: By the names in `PARAMETERS`, where the first pixel's centre is at ½. Missing coefficients are zero.

    Returns:
        The camera. Distortion of another form than OpenCV's five coefficients is fitted by them.
    """
    focal = np.array([values.get(name, values.get("f", 0)) for name in ("fx", "fy")], float)
    centre = np.array([values["cx"], values["cy"]], float)
    if not np.isfinite(list(values.values())).all() or min(*focal, *size) <= 0:
        raise ValueError("a camera's size and focal length must be above zero, and its numbers finite")
    coefficients = np.array([values.get(name, 0) for name in _COEFFICIENTS])
    others = set(values) - {"f", "fx", "fy", "cx", "cy", *_COEFFICIENTS}
    if "FISHEYE" in model or any(values[name] for name in others):
        zoom, coefficients = _fitted(model, values, focal, centre, np.array(size))
        focal *= zoom
    K = np.array([[focal[0], 0, centre[0] - 0.5], [0, focal[1], centre[1] - 0.5], [0, 0, 1]])
    return Camera(*size, K, np.eye(4)).with_distortion(coefficients.tolist())


def _fitted(model: str, values: Mapping[str, float], focal: Array, centre: Array, size: Array) -> tuple[float, Array]:
    """The factor on the focal length, and the five coefficients, that best give this lens within its picture."""
    around = np.linspace(0, 2 * np.pi, _RAYS[0], endpoint=False)
    radii = np.tan(np.linspace(0, _WIDEST, _RAYS[1] + 1)[1:])
    rays = radii[:, None] * np.stack([np.cos(around), np.sin(around)], 1)[:, None]
    with np.errstate(all="ignore"):
        bent = _bent(model, values, rays)
        is_inside = (np.abs(bent * focal + centre - size / 2) <= size / 2).all(2)
        is_outward = np.diff(length(bent), prepend=0) > 0  # far outside the picture, polynomials fold back
    shown = np.logical_and.accumulate(is_inside & is_outward, 1)
    rays, bent = rays[shown], bent[shown]
    square = (rays**2).sum(1, keepdims=True)
    terms = [rays, rays * square, rays * square**2, _tangential(rays, 1, 0), _tangential(rays, 0, 1), rays * square**3]
    design = np.stack(terms, 2)
    weights = np.linalg.lstsq(design.reshape(-1, len(terms)), bent.ravel())[0]
    misses = length((design @ weights - bent) * focal) / size.max()
    if len(rays) < _RAYS[0] or shown[:, -1].mean() > 0.5 or np.sqrt(np.mean(misses**2)) > _MOST_MISFIT:
        raise ValueError(f"its {model} lens is too wide. Run `colmap image_undistorter`, and give what that writes")
    return weights[0], weights[1:] / weights[0]


def _bent(model: str, values: Mapping[str, float], rays: Array) -> Array:
    """Where the lens shows `rays` [..., 2], which are x / z and y / z, in the same units."""

    def series(prefix: str, square: Array) -> Array:
        return sum((values.get(f"{prefix}{power}", 0) * square**power for power in range(1, 7)), np.zeros_like(square))

    radius = length(rays)[..., None]
    if model == "FOV":
        return rays * np.arctan(2 * radius * np.tan(values["omega"] / 2)) / (values["omega"] * radius)
    if model == "EUCM":
        return rays / (values["alpha"] * np.sqrt(values["beta"] * radius**2 + 1) + 1 - values["alpha"])
    if "DIVISION" in model:
        return rays * 2 / (1 + np.sqrt(1 - 4 * values["division"] * radius**2))
    if "FISHEYE" in model:
        rays = rays * np.arctan(radius) / radius
    square = (rays**2).sum(-1, keepdims=True)
    radial = rays * (1 + series("k", square)) / (1 + series("d", square))
    if model.startswith("RAD_TAN"):  # its other terms act on what the radial one gives
        rays = radial
        square = (rays**2).sum(-1, keepdims=True)
    prism = np.concatenate([series("sx", square), series("sy", square)], -1)
    return radial + _tangential(rays, values.get("p1", 0), values.get("p2", 0)) + prism


def _tangential(rays: Array, p1: float, p2: float) -> Array:
    x, y = np.moveaxis(rays, -1, 0)
    return np.stack([2 * p1 * x * y + p2 * (3 * x * x + y * y), 2 * p2 * x * y + p1 * (x * x + 3 * y * y)], -1)
