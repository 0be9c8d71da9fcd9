"""Light transport, and what many frames tell of the light, metal and gloss."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from materials import path_traced, rgb
from scenes import camera_for, psnr, save
from scipy.spatial.transform import Rotation
from scipy.special import expit, logit

import texbender
from texbender.appearance.inverse_rendering import Lighting, Reflectance, Sightings, fit_light
from texbender.appearance.metallic_roughness import MetalRoughVotes, roughness_of
from texbender.appearance.transport import DIRECTIONS, Lobes
from texbender.arrays import to_bytes, to_linear, unit
from texbender.assets.mesh import Mesh
from texbender.geometry.surface import Surface
from texbender.renderers.camera import Camera

seeds = st.integers(0, 2**32 - 1)
quickly = settings(max_examples=15, deadline=None, derandomize=True)


@given(seeds)
@quickly
def test_even_light_is_sent_on_unchanged_and_gloss_mirrors(seed):
    normals = unit(np.random.default_rng(seed).normal(size=(50, 3)) * 0.3 + [0, 0, 1])
    lobes = Lobes.of(normals, np.tile([0, 0, 3.0], (50, 1)), DIRECTIONS)
    transfer = lobes.transfer(np.ones((50, len(DIRECTIONS)), bool))
    np.testing.assert_allclose(transfer[..., : len(DIRECTIONS)].sum(2), 1, atol=1e-5)
    diffuse, glossy, _ = unit(lobes.weights @ DIRECTIONS).transpose(1, 0, 2)
    mirrored = 2 * normals[:, 2:] * normals - [0, 0, 1]
    assert (diffuse * normals).sum(1).min() > 0.99
    assert np.median((glossy * mirrored).sum(1)) > 0.98


@given(seeds, st.floats(-3, 3))
@quickly
def test_evidence_moves_the_odds_of_matte_by_bayes_rule_and_keeps_them_in_order(seed, evidence):
    rougher = -np.sort(np.random.default_rng(seed).uniform(-4, 4, (5, 7)))
    votes = MetalRoughVotes(None, np.full(5, 0.2), np.c_[np.zeros(5), rougher]).given(1.5, evidence)
    np.testing.assert_allclose(votes.odds[:, 0], 1.5)
    np.testing.assert_allclose(votes.odds[:, 5], logit(expit(rougher[:, 4])) + evidence, atol=1e-6)
    assert (np.diff(votes.odds[:, 1:]) < 1e-6).all()
    assert (np.sign(evidence) * (roughness_of(votes.odds[:, 1:]) - roughness_of(rougher)) > -1e-6).all()


@pytest.mark.parametrize("anchor", ["room", "camera"])
def test_the_light_that_made_the_readings_explains_them_best(anchor):
    ball = trimesh.creation.icosphere(3)
    surface = Surface(Mesh.bare(np.asarray(ball.vertices), np.asarray(ball.faces), 0 * ball.vertices))
    samples = surface.sample(700)
    cameras = [Camera.orbit(np.zeros(3), 4, 45 * number, 25, 40, 64) for number in range(8)]
    facing = np.array([(unit(own.position - samples.points) * samples.normals).sum(1) for own in cameras])
    sightings = Sightings.of(surface, samples, cameras, 1.0 * (facing > 0.3), np.tile(samples.normals, (8, 1, 1)))
    random = np.random.default_rng(0)
    base = random.uniform(0.05, 0.6, 700).astype(np.float32)
    glossy = Reflectance(False, 0.3)
    transfer = Lighting(sightings, anchor).transfer(glossy)
    light = 0.4 + 25 * (random.random(transfer.tinted.shape[1]) < 0.03)
    colour = (base[sightings.point] * (transfer.tinted @ light) + transfer.untinted @ light).astype(np.float32)

    def fitted(anchor, reflectance):
        return fit_light(sightings, Lighting(sightings, anchor).transfer(reflectance), colour, base, np.full(700, 0.01))

    fit, error = fitted(anchor, glossy)
    others = [
        ("camera" if anchor == "room" else "room", glossy),
        (anchor, Reflectance(False, 0.8)),
        (anchor, Reflectance(True, 0.3)),
    ]
    assert min(fitted(*other)[1] for other in others) > 3 * error
    seen = np.unique(sightings.point)
    ratio = (fit.base_colour(sightings, transfer, colour, sightings.weight)[0] / base)[seen]
    assert np.median(np.abs(ratio / np.median(ratio) - 1)) < 0.03


@pytest.mark.parametrize(
    ("is_turntable", "metallic", "roughness"), [(False, 0.0, 0.25), (True, 0.0, 0.85), (False, 1.0, 0.3)]
)
def test_a_capture_tells_its_light_metal_and_gloss(tmp_path, is_turntable, metallic, roughness):
    upright = trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0])
    ball = trimesh.creation.icosphere(3, 0.55).apply_translation((0, 0.45, 0))
    shape = trimesh.util.concatenate([trimesh.creation.torus(0.7, 0.28, transform=upright), ball])
    colour = np.array([0.5, 0.25, 0.1])
    bsdf = {"base_color": rgb(colour), "metallic": metallic, "roughness": roughness}
    cameras = [camera_for(shape, 45 * number, 25, size=112) for number in range(8)]
    turns = Rotation.from_euler("y", 45 * is_turntable * np.arange(8)[:, None], degrees=True)
    shots = [path_traced(shape, own, bsdf, turn=turn) for own, turn in zip(cameras, turns, strict=True)]
    pictures = [to_bytes(own[..., :3]) for own in shots]
    masks = [own[..., 3] for own in shots]
    result = texbender.texture(
        save(shape, tmp_path / "toy.glb"), pictures, masks=masks, cameras=cameras, texture_size=128
    )
    assert result.report["light_fixed_to"] == ("camera" if is_turntable else "room")
    assert result.report["finish"]["metallic"] == pytest.approx(metallic, abs=0.1)
    assert result.report["finish"]["roughness"] == pytest.approx(roughness, abs=0.17)
    (maps,) = result.maps
    found = to_linear(maps.base_colour[maps.seen > 200, :3] / 255)
    shown = to_linear(shots[0][shots[0][..., 3] == 1, :3])
    assert psnr(found, np.tile(colour, (len(found), 1))) > psnr(shown, np.tile(colour, (len(shown), 1))) + 4
