"""The job that joins every stage, from a file and pictures to the file textured.

One job, from `session/session.py`'s `texture`. A picture passes through three types: a `Frame` (pixels, and what the
user said of them), a `View` (with its mask, camera and verdict), and an `Observation` (with its light taken out).

1. Load, and check every input before any slow step. `assets/loading.py` reads any format into a glTF document and a
   `Mesh`, `assets/subject/` sets floors and colliders aside, and `capture/inputs.py` makes the frames.
2. Align, in `alignment/aligner.py`, while `assets/atlas.py` unwraps the mesh in a child process. A user's correction
   is only a mask and a camera on a frame, so the views never depend on what ran before.
3. De-light and fuse, in `delighting.py`. The outcome is the `Evidence`, which gives the base colour at any point that
   was seen.
4. Project. The atlas becomes a `Canvas`, the surface point of each texel, and `projection.py` reads the seen ones.
5. Complete, by `completion/inpainter.py`, and then by the user's completer or a model. `generation.py` samples
   through `flow/`, steered by the render error of `operator.py`, and `merging.py` keeps its colours only where there
   are no pixels or copies.
6. Bake, by the table of channels in `material.py`. `tiles.py` enlarges very large maps, and `assets/patch.py` writes
   them into the document.
7. Check the result against the pictures, in `report.py`. `saving.py` writes the files.

`pipeline.py` keeps each stage's last result in a `Cache`, under a key of all that it reads.
"""
