import numpy as np
import torch

from texbender.flow.sampler import OpenLoop
from texbender.models.adapters import AdapterConfig, dit_digest, is_trained, load_adapter, save_adapter
from texbender.models.autoencoder import shape_features, texture_features
from texbender.models.image_encoder import crop_to_object, pixel_values
from texbender.models.trellis import Condition
from texbender.voxels.dual_grid import dual_grid
from texbender.voxels.frame import to_grid, to_model_frame
from texbender.voxels.sparse import Voxels


def check_posterior(posterior, v, close):
    np.testing.assert_array_equal(posterior.voxels.coords.cpu(), v["latent_coords"])
    close(posterior.mean, v["mean"], 1e-4)
    close(posterior.logvar, v["logvar"], 1e-4)


def test_shape_encoder(tiny, vectors, close):
    v = vectors("shape_encoder")
    features = shape_features(v.tensor("offsets"), v.tensor("flags"))
    check_posterior(tiny().shape_encoder(features, Voxels(v.tensor("coords"))), v, close)


def test_texture_encoder(tiny, vectors, close):
    v = vectors("tex_encoder")
    check_posterior(tiny().texture_encoder(texture_features(v.tensor("attrs")), Voxels(v.tensor("coords"))), v, close)


def test_texture_decoder(tiny, vectors, close):
    v = vectors("tex_decoder")
    decoder = tiny().decoder
    voxels = Voxels(v.tensor("coords"))
    np.testing.assert_array_equal(voxels.pyramid(decoder.config.halvings)[-1].coords.cpu(), v["latent_coords"])
    for decoder.checkpointing in (False, True):
        latent = v.tensor("latent").requires_grad_()
        attributes = decoder(latent, voxels)
        loss = (attributes - v.tensor("target") / 255).square().sum()
        loss.backward()
        close(2 * attributes - 1, v["output"], 1e-4)
        close(loss, v["loss"], 1e-4)
        close(latent.grad, v["grad"], 1e-4)


def run_dit(dit, v, *extra):
    x = torch.cat([v.tensor("x"), v.tensor("shape"), *extra], 1)
    return dit(x, Voxels(v.tensor("coords")), v.tensor("t"), v.tensor("cond"))


def test_dit(tiny, vectors, close):
    v = vectors("dit")
    for size in (512, 1024):
        close(run_dit(tiny(resolution=size).dit, v), v[f"v_{size}"], 3e-5)


def test_feedback_dit(tiny, vectors, close, tmp_path):
    v = vectors("flowbender_dit")
    dit = tiny().dit
    lora = {"rank": int(v["rank"]), "alpha": float(v["alpha"])}
    config = AdapterConfig(
        base_model="tiny", base_digest=dit_digest(dit.out_layer.weight), feedback="clean", rig="", **lora
    )
    save_adapter(tmp_path / "adapter", config, {name: v.tensor(name) for name in v if is_trained(name)})
    load_adapter(dit, tmp_path / "adapter")
    close(run_dit(dit, vectors("dit"), v.tensor("feedback")), v["v"], 3e-5)


def check_sampling(model, v, close):
    condition = Condition(Voxels(v.tensor("coords")), v.tensor("shape_latent"), v.tensor("cond"))
    steps = []
    latent = model.sample(condition, v.tensor("noise"), OpenLoop(), steps.append)
    close([1 - step.t for step in steps] + [0], v["timesteps"], 1e-12)
    close(model.texture_scale.undo(latent), v["latent"], 1e-4)
    return [model.guided(OpenLoop(), condition).is_active(step.t) for step in steps]


def test_sample(tiny, vectors, close):
    assert not any(check_sampling(tiny(), vectors("sample"), close))


def test_sample_with_classifier_free_guidance(tiny, vectors, close):
    v = vectors("sample_cfg")
    model = tiny()
    model.sampler = model.sampler.model_copy(
        update={key: float(v[key]) for key in ("guidance_strength", "guidance_rescale")}
    )
    assert check_sampling(model, v, close) == v["guided"].tolist()


def test_image(tiny, vectors, close):
    v = vectors("image")
    np.testing.assert_array_equal(crop_to_object(v["rgba"]), v["cropped"])
    np.testing.assert_array_equal(crop_to_object(v["rgba_large"]), v["cropped_large"])
    pixels = pixel_values(v["cropped"], int(v["size"]))
    close(pixels, v["pixel_values"], 1e-4)
    close(tiny().image_encoder(pixels.to(v.tensor("features").device)), v["features"], 1e-4)


def test_pipeline(tiny, vectors, close):
    v = vectors("pipeline")
    resolution = int(v["resolution"])
    model = tiny(resolution=resolution)
    vertices = to_model_frame(v["vertices"], np.stack([v["vertices"].min(0), v["vertices"].max(0)]))
    close(vertices, v["normalised"], 1e-6)
    voxels, tokens, shape = model.encode_shape(dual_grid(vertices, v["faces"], resolution))
    np.testing.assert_array_equal(tokens.coords.cpu(), v["latent_coords"])
    close(shape, v["shape_latent"], 2e-2)
    image = model.image_encoder(pixel_values(crop_to_object(v["rgba"]), int(v["image_size"])).to(model.device))
    latent = model.sample(Condition(tokens, shape, image), v.tensor("noise"), OpenLoop())
    close(model.texture_scale.undo(latent), v["latent"], 2e-2)
    at_vertices = voxels.trilinear(
        torch.as_tensor(to_grid(vertices, resolution), dtype=torch.float32, device=model.device)
    )
    close(at_vertices(model.decode(latent, voxels)), v["vertex_attrs"], 2e-2)
