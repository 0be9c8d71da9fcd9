"""Small meshes and pictures for the tests. Pictures come from a plain ray tracer, not from the product's renderer."""

from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from texbender.arrays import dot, interpolate, to_bytes, to_linear, to_srgb, unit
from texbender.assets.building import add_object, add_primitive, new_document
from texbender.assets.loading import load_asset
from texbender.renderers.camera import Camera
from texbender.renderers.rays import ray_caster

EXAMPLE = Path(__file__).parent.parent / "texbender" / "example" / "locomotive"
RED, GREEN, BLUE, CREAM = to_linear(np.array([[0.8, 0.2, 0.15], [0.2, 0.6, 0.3], [0.2, 0.35, 0.75], [0.9, 0.85, 0.6]]))


def box(size, centre=(0, 0, 0)):
    return trimesh.creation.box(size).apply_translation(centre)


def truck():
    """Mirror-symmetric in X, and nothing else."""
    axle = trimesh.transformations.rotation_matrix(np.pi / 2, [0, 1, 0])
    wheels = [
        trimesh.creation.cylinder(0.2, 0.1, 14, transform=axle).apply_translation((x, -0.3, z))
        for x in (-0.46, 0.46)
        for z in (-0.5, 0.55)
    ]
    return trimesh.util.concatenate([box((0.8, 0.5, 1.8)), box((0.7, 0.45, 0.6), (0, 0.476, 0.45)), *wheels])


def truck_paint(points):
    x, y, z = points.T
    colour = np.where((y > 0.2505)[:, None], BLUE, RED)
    colour[(np.abs(x) > 0.39) & (np.hypot(y - 0.03, z + 0.05) < 0.14)] = CREAM
    colour[np.abs(x) > 0.405] = GREEN
    return colour


def save(shape, path, uv=None, material=None, **attributes):
    """As a GLB of one primitive."""
    document = new_document()
    attributes = {"POSITION": np.asarray(shape.vertices), **attributes} | ({} if uv is None else {"TEXCOORD_0": uv})
    slot = (
        None if material is None else document.add("materials", material(document) if callable(material) else material)
    )
    add_object(document, "thing", [add_primitive(document, attributes, np.asarray(shape.faces), slot)])
    path.write_bytes(document.to_glb())
    return path


def camera_for(shape, azimuth=55, elevation=22, fov=32, size=256, roll=0):
    radius = np.linalg.norm(shape.vertices - shape.bounds.mean(0), axis=1).max()
    camera = Camera.orbit(
        shape.bounds.mean(0), 1.15 * radius / np.sin(np.radians(fov / 2)), azimuth, elevation, fov, size
    )
    turn = trimesh.transformations.rotation_matrix(np.radians(roll), [0, 0, 1])
    return Camera(size, size, camera.K, turn @ camera.mesh_to_camera)


def trace(vertices, faces, camera):
    rays = camera.rays(np.arange(camera.width * camera.height))
    caster = ray_caster(np.asarray(vertices), np.asarray(faces))
    hits = caster.cast(camera.position, rays)
    on = hits.face >= 0
    return caster, on, hits.face[on], hits.weights[on], rays[on]


def photograph(shape, camera, paint, suns=((0.5, 0.8, 0.4),), ambient=0.35, smooth=False, shine=None, exposure=1.0):
    """RGBA. Flat shading casts shadows; `shine` is a GGX roughness."""
    fine = camera.resized(2 * camera.width, 2 * camera.height)
    caster, on, face, weights, rays = trace(shape.vertices, shape.faces, fine)
    points = interpolate(shape.triangles[face], weights)
    flat = shape.face_normals[face]
    flat = flat * -np.sign(dot(flat, rays))[:, None]
    normals = unit(interpolate(shape.vertex_normals[shape.faces[face]], weights)) if smooth else flat
    light = np.full(len(face), float(ambient))
    glare = np.zeros(len(face))
    for sun in map(unit, np.array(suns, float)):
        lit = (
            dot(normals, sun).clip(0)
            * (smooth or ~caster.blocked(points + 1e-3 * flat, sun))
            * (1 - ambient)
            / len(suns)
        )
        light += lit
        if shine:
            glare += 0.04 * lit * shine**4 / (dot(normals, unit(sun - rays)) ** 2 * (shine**4 - 1) + 1) ** 2 / 4
    samples = np.zeros((len(on), 4))
    samples[on] = np.c_[exposure * (paint(points) * light[:, None] + glare[:, None]), np.ones(len(face))]
    pixels = samples.reshape(camera.height, 2, camera.width, 2, 4).mean((1, 3))
    return Image.fromarray(to_bytes(np.dstack([to_srgb(pixels[..., :3] / pixels[..., 3:].clip(1e-6)), pixels[..., 3]])))


def colours_seen(path, camera):
    """The points that a camera sees of a textured file, and their linear base colours."""
    mesh = load_asset(path).mesh
    _, _, face, weights, _ = trace(mesh.vertices, mesh.faces, camera)
    return interpolate(mesh.vertices[mesh.faces[face]], weights), to_linear(mesh.attributes(face, weights)[:, :3])


def psnr(colours, truth):
    """After the best single gain, which one picture cannot fix."""
    errors = [((to_srgb(gain * colours) - to_srgb(truth)) ** 2).mean() for gain in np.geomspace(0.6, 1.7, 40)]
    return -10 * np.log10(min(errors) + 1e-6)


def score(path, camera, paint):
    points, colours = colours_seen(path, camera)
    return psnr(colours, paint(points))


def degrees_off(view, camera):
    found = np.array(view["camera"]["mesh_to_camera"])[:3, :3]
    return np.degrees(np.arccos(np.clip((np.trace(found @ camera.rotation.T) - 1) / 2, -1, 1)))


def plain(colour):
    return lambda points: np.tile(colour, (len(points), 1))


def textured(folder, shape, pictures, name="out", mesh=None, **options):
    """Runs the main job at a small size. Returns the output's path and the result."""
    import texbender

    options = {"texture_size": 256, "method": "project", "device": "cpu"} | options
    result = texbender.texture(mesh or save(shape, folder / f"{name}-in.glb"), pictures, **options)
    result.save(folder / f"{name}.glb")
    return folder / f"{name}.glb", result
