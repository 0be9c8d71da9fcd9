"""Light as rooms have it, and finish. The pictures are path-traced, by a renderer that trained nothing."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from materials import painted, pasted, path_traced, rgb
from scenes import camera_for, psnr

from texbender.appearance import network
from texbender.appearance.features import RegionFeatures
from texbender.appearance.metallic_roughness import FinishVotes, Places, unlike_bare_metal
from texbender.appearance.white import (
    back_to_white,
    printedness,
    white_balance,
    without_lone_brightening,
    without_room_tint,
)
from texbender.arrays import to_srgb
from texbender.assets.mesh import Mesh
from texbender.geometry.surface import Surface
from texbender.training.affinity import TrainingMesh, fit_affinity
from texbender.training.delighter.corpus import stacked
from texbender.training.delighter.examples import Props, photographs
from texbender.training.delighter.fit import TorchOperations, batch_of, fit, validate
from texbender.training.delighter.rooms import Room

GREY, COPPER, TEAL = np.array([[0.6, 0.6, 0.6], [0.9, 0.5, 0.3], [0.05, 0.3, 0.35]])


@pytest.fixture(scope="module")
def shape():
    """A ball that stands in a ring."""
    upright = trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0])
    ring = trimesh.creation.torus(0.7, 0.28, transform=upright)
    return trimesh.util.concatenate([ring, trimesh.creation.icosphere(3, 0.55).apply_translation((0, 0.45, 0))])


def shot(shape, colour, metallic, roughness, azimuth=20, **light):
    camera = camera_for(shape, azimuth, 25, size=160)
    bsdf = {"base_color": rgb(colour), "metallic": metallic, "roughness": roughness}
    return camera, path_traced(shape, camera, bsdf, **light)


@pytest.fixture(scope="module")
def mask(shape):
    return shot(shape, GREY, 0.0, 0.85)


@pytest.fixture(scope="module")
def copper(shape):
    return shot(shape, COPPER, 1.0, 0.25)


def gain_over_pasting(result, picture, colour):
    truth = np.tile(colour, (result.seen.sum(), 1))
    return psnr(result.paint.colour[result.seen], truth) - psnr(pasted(*picture, result.points[result.seen]), truth)


def test_soft_shadows_and_the_floors_colour_leave_a_matte_thing(shape, mask):
    result = painted(shape, [mask])
    assert gain_over_pasting(result, mask, GREY) > 8
    assert result.paint.metallic.max() == 0 and result.paint.roughness.mean() > 0.55
    behind = result.paint.colour[~result.seen].mean() / result.paint.colour[result.seen].mean()
    assert 0.9 < behind < 1.1


def test_copper_is_metal_all_round_and_loses_its_reflections(shape, copper):
    result = painted(shape, [copper])
    assert gain_over_pasting(result, copper, COPPER) > 8
    assert result.paint.metallic.min() > 0.99 and result.paint.roughness.mean() < 0.4
    assert result.paint.report["finish"]["metallic"] == 1


def test_glossy_paint_is_smooth_but_no_metal(shape):
    picture = shot(shape, TEAL, 0.0, 0.2)
    result = painted(shape, [picture])
    assert gain_over_pasting(result, picture, TEAL) > 5
    assert result.paint.metallic.max() == 0 and result.paint.roughness.mean() < 0.4


def test_a_given_finish_is_kept_and_guides_the_light(shape, copper):
    right, wrong = (painted(shape, [copper], metallic=m, roughness=r, points=6000) for m, r in ((1, 0.25), (0, 0.9)))
    assert wrong.paint.metallic.max() == 0 and np.allclose(wrong.paint.roughness, 0.9)
    assert gain_over_pasting(right, copper, COPPER) > gain_over_pasting(wrong, copper, COPPER) + 0.5


def test_two_photographs_come_to_one_base_colour(shape, mask):
    other = shot(shape, GREY, 0.0, 0.85, azimuth=60, lamp=(3, 3, -3), floor=(0.1, 0.25, 0.5))
    both = painted(shape, [mask, other], points=6000)
    assert gain_over_pasting(painted(shape, [mask], points=6000), mask, GREY) > 8
    assert psnr(both.paint.colour, np.tile(GREY, (6000, 1))) > 28


def test_finish_follows_colour_to_places_that_no_picture_shows(shape):
    vertices = np.asarray(shape.vertices)
    surface = Surface(Mesh.bare(vertices, np.asarray(shape.faces), 0 * vertices))
    samples = surface.sample(600)
    is_ring = surface.part[samples.face] == surface.part[0]
    places = Places(samples.face, samples.points, np.where(is_ring[:, None], COPPER, TEAL))
    front = samples.points[:, 2] > 0
    odds = np.where(is_ring[:, None], 1, -1) * np.r_[3.0, np.full(len(network.ROUGHNESS_STEPS), -3)]
    seen = Places(*(values[front] for values in vars(places).values()))
    metallic, roughness = (
        FinishVotes(seen, np.full(front.sum(), 1 / front.sum()), odds[front]).finish_at(surface, places).T
    )
    assert np.abs(metallic - is_ring).max() < 0.05
    assert roughness[is_ring].max() < 0.3 < 0.6 < roughness[~is_ring].min()


def test_bare_metals_are_grey_gold_or_copper():
    gold = 1, 0.77, 0.34
    red = 0.7, 0.03, 0.03
    assert unlike_bare_metal(np.array([GREY, COPPER, gold, TEAL, red])).tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("paper", "is_mended"),
    [((0.43, 0.68, 0.83), True), ((0.33, 0.58, 0.79), True), ((0.1, 0.4, 0.8), False), ((0.85, 0.75, 0.45), False)],
    ids=["cyan cast", "strong cast", "blue", "cream"],
)
def test_a_labels_paper_sets_the_white_balance(paper, is_mended):
    colour = np.r_[np.tile(paper, (70, 1)), np.full((30, 3), 0.05)]
    gain = white_balance(to_srgb(colour), colour)
    balanced = gain * paper
    if is_mended:  # it becomes neutral, and stays about as bright as its brightest channel was
        assert balanced.min() > 0.85 * balanced.max()
        assert 0.85 * max(paper) < balanced.mean() <= max(paper)
    else:
        np.testing.assert_allclose(balanced, paper)


def test_colours_that_follow_the_modelling_are_no_print():
    patch = np.indices((96, 96)).sum(0) // 8 % 2
    picture = np.where(patch[..., None], COPPER, TEAL)
    everywhere = np.ones(patch.shape, bool)
    assert printedness(picture, 0 * patch, everywhere) == 1 and printedness(picture, patch, everywhere) == 0


@pytest.mark.parametrize(("blown", "is_white"), [(8, True), (1, False)])
def test_a_colour_that_is_mostly_blown_out_is_white(blown, is_white):
    colour = np.tile([0.8, 0.7, 0.5], (10, 1))
    picture = np.where(np.arange(10)[:, None] < blown, 1.0, colour)
    mended = colour * np.exp(back_to_white(picture, colour, np.full(10, 0.1)))
    assert np.allclose(mended, 0.8 if is_white else colour, atol=0.01)


@pytest.mark.parametrize(("floor", "is_mended"), [((0.2, 0.2, 0.1), True), ((0.1, 0.1, 0.2), False)])
def test_a_pale_thing_loses_a_tint_only_if_the_room_has_it(floor, is_mended):
    colour = np.tile([0.6, 0.6, 0.47], (10, 1))
    shading = np.linspace(-1, 0, 10)
    picture = np.where(shading[:, None] > -0.3, 0.6, colour) * np.exp(shading)[:, None]
    mended = colour * np.exp(without_room_tint(picture, colour, shading, np.full(10, 0.1), np.array(floor)))
    assert np.ptp(mended) < 0.01 if is_mended else np.allclose(mended, colour)


@pytest.mark.parametrize(("count", "is_doubted"), [(1, True), (10, False)])
def test_a_small_pale_part_is_not_brightened_on_a_guess(count, is_doubted):
    is_pale = np.arange(30) < count
    shading = np.where(is_pale, -0.6, 0.0)
    colour = np.where(is_pale[:, None], 0.8, TEAL)
    change = without_lone_brightening(colour * np.exp(shading)[:, None], colour, shading, np.full(30, 1 / 30))
    assert not change[~is_pale].any() and (change[0] < -0.4 if is_doubted else not change.any())


@pytest.fixture(scope="module")
def examples(shape):
    random = np.random.default_rng(0)
    pictures = [random.integers(256, size=(32, 32, 3), dtype=np.uint8)]
    rooms = [Room.invented(pictures, random)]
    vertices = np.asarray(shape.vertices)
    surface = Surface(Mesh.bare(vertices, np.asarray(shape.faces), 0 * vertices))
    return stacked(list(photographs(surface, False, Props(pictures, rooms, rooms), 3, random)))


def test_the_network_reads_alike_in_a_job_and_in_training(examples):
    batch = batch_of(examples, np.arange(2))
    names = RegionFeatures.__annotations__
    with torch.no_grad():
        trained = network.predict(
            TorchOperations(network.shipped().weights), RegionFeatures(*map(batch.get, names)), batch["given"]
        )
    run = network.predict(
        network.shipped(), RegionFeatures(*(batch[name].numpy() for name in names)), batch["given"].numpy()
    )
    assert np.allclose(run.splits[-1].log_base, trained.splits[-1].log_base, atol=5e-3)
    assert np.allclose(run.metallic, trained.metallic, atol=5e-2)


def test_training_from_nothing_lowers_the_error(examples):
    ops = TorchOperations()
    first, *_ = fit(ops, examples, 12, rate=0.03)
    assert validate(ops, examples)["regions"] < first["regions"] - 0.2


def test_the_affinity_scorer_learns_that_colour_follows_parts(shape):
    vertices = np.asarray(shape.vertices)
    mesh = TrainingMesh.of(
        Surface(Mesh.bare(vertices, np.asarray(shape.faces), 0 * vertices)), np.random.default_rng(0)
    )
    mesh = replace(mesh, tone=np.where(mesh.places.groups[:, 3:] == 0, COPPER, TEAL))
    losses = list(fit_affinity(TorchOperations(), [mesh], 50))
    assert np.mean(losses[-5:]) < losses[0] - 1
