"""Awkward pictures of the test meshes, and a quick way to align them without texturing."""

import numpy as np
import trimesh
from PIL import Image, ImageDraw, ImageFilter
from scenes import BLUE, CREAM, GREEN, RED, box
from scipy.spatial import cKDTree

from texbender.alignment.aligner import Aligner
from texbender.alignment.outlines import overlap_of
from texbender.alignment.view import silhouette_of
from texbender.assets.mesh import Mesh
from texbender.progress import Progress
from texbender.texturing.inputs import paired_inputs

SKIN = (224, 172, 140)


def on_background(picture, background="white", corner=(0, 0)):
    """`background` is a colour or a picture, which may be larger."""
    below = (
        background.convert("RGBA")
        if isinstance(background, Image.Image)
        else Image.new("RGBA", picture.size, background)
    )
    below.alpha_composite(picture, corner)
    return below.convert("RGB")


def clutter(size, seed=0):
    """A blotchy table with a few plain things on it."""
    random = np.random.default_rng(seed)
    table = Image.fromarray(random.integers(90, 190, (14, 14, 3), np.uint8)).resize(size)
    draw = ImageDraw.Draw(table)
    for shape in (draw.ellipse, draw.rectangle) * 2:
        corner = random.uniform(0, 0.8, 2) * size
        shape([*corner, *(corner + random.uniform(0.08, 0.2, 2) * size)], tuple(random.integers(0, 255, 3)))
    return table


def with_shadow(picture):
    """On a soft shadow that falls to its lower right."""
    shade = picture.getchannel("A").filter(ImageFilter.GaussianBlur(2)).point(lambda value: 0.55 * value)
    shadow = Image.new("RGBA", picture.size)
    shadow.paste((0, 0, 0, 255), (12, 14), shade)
    return Image.alpha_composite(shadow, picture)


def in_hand(picture):
    """Gripped from the right by three fingers. Also returns where the hand is."""
    rows, columns = np.nonzero(np.asarray(picture)[..., 3] > 128)
    y = int(np.quantile(rows, 0.6))
    x = columns[rows == y].max()
    hand = Image.new("RGBA", picture.size, (*SKIN, 0))
    draw = ImageDraw.Draw(hand)
    draw.line([(x + 22, y), (x + 300, y + 200)], SKIN, 44)
    draw.ellipse([x, y - 25, x + 48, y + 25], SKIN)
    for offset in (-16, 0, 16):
        draw.line([(x - 40, y + offset), (x + 20, y + offset)], SKIN, 12)
    return Image.alpha_composite(picture, hand), np.asarray(hand)[..., 3] > 0


def figure(arm_degrees=0):
    """A robot whose arms are lowered by so much. Also returns its paint: the arms have bands along their length."""
    parts = [box((0.6, 0.8, 0.35)), box((0.36, 0.34, 0.34), (0, 0.57, 0.03)), box((0.2, 0.12, 0.2), (0, 0.52, 0.25))]
    parts += [box((0.22, 0.6, 0.22), (x, -0.7, 0)) for x in (-0.17, 0.17)]
    along = np.array([np.cos(np.radians(arm_degrees)), -np.sin(np.radians(arm_degrees)), 0])
    shoulder = np.array([0.28, 0.28, 0])
    for side in ([-1, 1, 1], [1, 1, 1]):
        parts.append(
            trimesh.creation.cylinder(0.08, segment=np.array([shoulder, shoulder + 0.8 * along]) * side, sections=12)
        )

    def paint(points):
        reach = (np.c_[np.abs(points[:, :1]), points[:, 1:]] - shoulder) @ along
        colour = np.where((reach > 0.45)[:, None], RED, GREEN)
        return np.where(np.abs(points[:, :1]) > 0.301, colour, np.where(points[:, 2:] < -0.1, CREAM, BLUE))

    return trimesh.util.concatenate(parts), paint


def printed(seed, blots=900):
    """Paint with blots all over, no two sides alike."""
    random = np.random.default_rng(seed)
    centres = random.uniform(-1, 1, (blots, 3))
    colours = random.uniform(0.05, 0.8, (blots, 3))
    return lambda points: colours[cKDTree(centres).query(points)[1]]


class Bench:
    """Aligns pictures to one shape."""

    def __init__(self, shape):
        self.mesh = Mesh.bare(np.asarray(shape.vertices), np.asarray(shape.faces), np.zeros_like(shape.vertices))
        self.aligner = Aligner(self.mesh, "cpu")

    def align(self, images, masks=None, cameras=None, at=None, box=None):
        views = [frame for given in paired_inputs(images, masks, cameras, at, box) for frame in given.frames()]
        return self.aligner.align(views, Progress())

    def camera(self, alignment):
        """In the shape's own frame."""
        return alignment.camera.to_file_frame(self.mesh.centre, self.mesh.radius)

    def degrees_off(self, alignment, camera):
        return np.degrees(np.arccos(np.clip((np.trace(alignment.camera.rotation @ camera.rotation.T) - 1) / 2, -1, 1)))

    def overlap(self, alignment, mask):
        return overlap_of(silhouette_of(self.aligner.visibility, alignment.camera), mask)


def alpha_of(picture):
    return np.asarray(picture)[..., 3] / 255
