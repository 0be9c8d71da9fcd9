"""TRELLIS.2's networks at full size, with random weights, on a torus of about 2,700 tokens."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import random_checkpoint
import torch
import trimesh
from measuring import Figure, peak_gigabytes, seconds_of
from torch import Tensor

import texbender
from texbender.assets.mesh import Mesh
from texbender.flow.feedback import NULL, FeedbackKind, signal_of
from texbender.models import budget
from texbender.models.layers import Recomputing
from texbender.models.trellis import Condition, TextureModel
from texbender.renderers.camera import Camera
from texbender.renderers.rig import load_rig
from texbender.renderers.view import prepare_view
from texbender.renderers.visibility import visibility_for
from texbender.texturing.operator import PictureView, RenderOperator, VoxelField
from texbender.voxels.dual_grid import DualGrid, dual_grid
from texbender.voxels.frame import to_model_frame
from texbender.voxels.sparse import Voxels

_IMAGE_TOKENS = 1029


def torus() -> trimesh.Trimesh:
    """Return the benchmark's mesh."""
    return trimesh.creation.torus(1, 0.34, 160, 64)


def random_model(folder: Path, resolution: int, device: str, tiny: bool = False) -> TextureModel:
    """Return the random checkpoint in `folder` at this `resolution` on `device`, writing it first if need be."""
    if not (checkpoint := folder / ("tiny" if tiny else "full-size")).exists():
        random_checkpoint.write(checkpoint, tiny)
    return texbender.load_model(checkpoint, dinov3=checkpoint / "dinov3", resolution=resolution, device=device)


@dataclass
class Subject:
    """The torus on a model's grid, with one grey picture of it."""

    model: TextureModel
    side: int = 512  # of its picture

    def __post_init__(self) -> None:
        shape = torus()
        rig = load_rig()
        device = self.model.device
        self.mesh = mesh = Mesh.bare(np.array(shape.vertices), np.array(shape.faces), np.array(shape.vertex_normals))
        self.voxels = Voxels.single(torch.as_tensor(self.grid().coords).to(device))
        self.levels = self.voxels.pyramid(4)
        self.tokens = self.levels[-1]
        self.x = self.model.noise(self.tokens, 0)
        visibility = visibility_for(mesh.unit_vertices, mesh.faces, device)
        camera = Camera.orbit(np.zeros(3), 4, 30, 25, 30, self.side)
        view = prepare_view(mesh, visibility, camera, rig.environment, rig.settings, device, mesh.see_through)
        sampler = VoxelField(mesh, self.voxels, self.model.resolution).at(view.surface.points)
        grey = torch.full((self.side, self.side, 1), 0.5, device=device)
        self.view = PictureView(view, sampler, torch.ones_like(view.openness), grey, grey)

    def grid(self) -> DualGrid:
        """Return its dual grid, made anew."""
        return dual_grid(to_model_frame(self.mesh.vertices, self.mesh.bounds), self.mesh.faces, self.model.resolution)

    def gradient(self, decode: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the render error's gradient by the latent, through `decode`."""
        signal = signal_of(
            RenderOperator(decode, [self.view]), FeedbackKind("clean"), self.model.path(self.tokens).batch, self.x
        )
        assert signal.feedback.gradient is not None and not signal.failed.any()
        return signal.feedback.gradient

    def dit_flops(self) -> float:
        """Return the arithmetic of one transformer pass."""
        config = self.model.dit.config
        tokens = len(self.tokens)
        width = config.model_channels
        block = tokens * width * (width * (6 + 2 * config.mlp_ratio) + 2 * (tokens + _IMAGE_TOKENS))
        return 2 * config.num_blocks * (block + 2 * _IMAGE_TOKENS * width * config.cond_channels)

    def decoder_flops(self) -> float:
        """One pass, counting only the voxels, neighbours and children that exist."""
        config = self.model.decoder.config
        levels = self.levels[::-1]
        total = 0.0
        pairs = [len(level) + sum(len(receiver) for _, receiver, _ in level.links) for level in levels]
        for n, (width, blocks) in enumerate(zip(config.model_channels, config.num_blocks, strict=True)):
            total += blocks * width**2 * (pairs[n] + 8 * len(levels[n]))
            for finer in config.model_channels[n + 1 : n + 2]:
                total += pairs[n] * width * finer * len(levels[n + 1]) / len(levels[n]) + pairs[n + 1] * finer**2
        return 2 * total


def _read_weights(*networks: torch.nn.Module) -> None:
    """They are mapped from their files, and a job reads those once, not at every step."""
    for network in networks:
        for weight in network.parameters():
            weight.sum()


@torch.no_grad()
def networks(folder: Path) -> Iterator[Figure]:
    """The transformer and the decoder, against this CPU's dense matrix rate. The checkpoint goes in `folder`."""
    subject = Subject(random_model(folder, 512, "cpu"))
    matrix = torch.randn(4096, 4096)
    model = subject.model
    model.dit.compute_dtype = model.decoder.compute_dtype = None  # the dense rate is float32's
    rate = 2 * 4096**3 / seconds_of(lambda: matrix @ matrix, 4)
    velocity = model.velocity(Condition(subject.tokens, subject.x, torch.randn(1, _IMAGE_TOKENS, 1024)))
    _read_weights(model.dit, model.decoder)
    one_pass = seconds_of(lambda: velocity(subject.x, torch.zeros(1), NULL))
    detail = f"{len(subject.tokens):,} tokens: {one_pass:.0f} s; {rate / 1e9:.0f} GFLOP/s"
    yield Figure(
        "DiT pass, to the dense rate", 100 * subject.dit_flops() / one_pass / rate, "%", least=75, detail=detail
    )
    voxelising = seconds_of(subject.grid)
    yield Figure("Dual grid, to one DiT pass", 100 * voxelising / one_pass, "%", most=3, detail=f"{voxelising:.2f} s")
    only_seen = model.decoder_for(subject.voxels, [subject.view.sampler])
    flops = 2 * subject.decoder_flops()
    found = list[Tensor]()
    with peak_gigabytes() as peak:
        seen = seconds_of(lambda: found.append(subject.gradient(only_seen)))
    whole = seconds_of(lambda: found.append(subject.gradient(lambda x_1: model.decode(x_1, subject.voxels))))
    torch.testing.assert_close(*found, atol=1e-2, rtol=1e-3)
    detail = f"{len(subject.voxels):,} voxels: {whole:.0f} s"
    yield Figure("Decoder and gradient, to the dense rate", 100 * flops / whole / rate, "%", least=50, detail=detail)
    yield Figure(
        "Decoding only what is seen, faster",
        whole / seen,
        "×",
        least=1.4,
        detail=f"{seen:.0f} s, peak {peak[0]:.1f} GB",
    )


@torch.no_grad()
def bfloat16(folder: Path, resolution: int = 512) -> Iterator[Figure]:
    """One guided step at this `resolution` in bfloat16, against float32, in CPU time."""
    subject = Subject(random_model(folder, resolution, "cpu"), resolution)
    model = subject.model
    condition = Condition(subject.tokens, subject.x, torch.randn(1, _IMAGE_TOKENS, 1024))
    decode = model.decoder_for(subject.voxels, [subject.view.sampler])
    _read_weights(model.dit, model.decoder)
    works = {
        "transformer": lambda: model.velocity(condition)(subject.x, torch.zeros(1), NULL),
        "decoder's gradient": lambda: subject.gradient(decode),
    }
    total = {torch.float32: 0.0, torch.bfloat16: 0.0}
    for name, work in works.items():
        found = {}
        seconds = {}
        for dtype in total:
            model.dit.compute_dtype = model.decoder.compute_dtype = dtype
            start = time.process_time()
            found[dtype] = work().flatten()
            seconds[dtype] = time.process_time() - start
            total[dtype] += seconds[dtype]
        cosine = float(torch.cosine_similarity(*(x.double() for x in found.values()), 0))
        detail = f"{cosine:.5f}; {seconds[torch.float32]:.1f} s in float32, {seconds[torch.bfloat16]:.1f} s in bfloat16"
        yield Figure(f"Cosine of the {name} in bfloat16", cosine, "", least=0.999, detail=detail)
    faster = total[torch.float32] / total[torch.bfloat16]
    yield Figure("A guided step in bfloat16, faster", faster, "×", least=3, detail=f"{len(subject.tokens):,} tokens")


@torch.no_grad()
def _gradient_memory(folder: Path, recomputes: bool) -> tuple[float, float]:
    """What one gradient adds to the resident size, and the forecast of that."""
    subject = Subject(random_model(folder, 256, "cpu"))
    recomputing = Recomputing.HIDDEN_LAYERS if recomputes else Recomputing.NOTHING
    subject.model.decoder.recompute(recomputing)
    _read_weights(subject.model.decoder)
    with peak_gigabytes() as before:
        time.sleep(0.3)
    with peak_gigabytes() as peak:
        subject.gradient(lambda x_1: subject.model.decode(x_1, subject.voxels))
    work = budget.Workload(subject.model, [len(level) for level in subject.levels], "clean")
    return peak[0] - before[0], (work.bytes_needed(recomputing) - subject.model.unloaded_bytes()) / 1e9


def recomputing(folder: Path) -> Iterator[Figure]:
    """Each in a process of its own, since freed memory stays resident."""
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (kept, _), (recomputed, forecast) = pool.starmap(_gradient_memory, [(folder, False), (folder, True)], 1)
    detail = f"At 256: {kept:.2f} GB, {recomputed:.2f} GB; forecast {forecast:.2f} GB"
    yield Figure(
        "A gradient's memory when recomputing hidden layers, to when not", recomputed / kept, "×", detail=detail
    )
