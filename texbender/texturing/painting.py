"""The stages that give each texel its material: from the pictures, from copies of them, and from a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from texbender.alignment.aligner import Aligner
from texbender.alignment.view import View
from texbender.appearance.observation import Seen
from texbender.assets.mesh import Mesh
from texbender.fusion.evidence import Evidence
from texbender.progress import Progress
from texbender.texturing.bake import Canvas
from texbender.texturing.methods import may_use_model
from texbender.texturing.options import TextureOptions
from texbender.texturing.preview import Preview
from texbender.texturing.projection import Paint, project, read_pictures

if TYPE_CHECKING:  # it loads torch, which a job without a model does not wait for
    from texbender.texturing.model_painting import ModelPainter


@dataclass(frozen=True)
class Painting:
    """Each texel's material, and what the pictures showed of it."""

    paint: Paint
    seen: Seen
    report: dict[str, Any]  # this stage's entries


@dataclass(frozen=True)
class Painter:
    """The model and the method of one job."""

    options: TextureOptions
    model: "ModelPainter | None"  # None for projection

    @classmethod
    def planned(
        cls, mesh: Mesh, options: TextureOptions, progress: Progress, on_step: Callable[[Preview], None] | None
    ) -> "Painter":
        """Settle what will paint, and check that it fits. A model then loads while the job goes on.

        Args:
            mesh: What will be painted.
            options: The job's choices.
            progress: Told of the choice, and of any doubts about it.
            on_step: Shown a model's guess at each sampling step.

        Returns:
            The painter.
        """
        if may_use_model(options):
            from texbender.texturing.model_painting import ModelPainter

            if model := ModelPainter.planned(mesh, options, progress, on_step):
                return cls(options, model)
        if options.device not in ("auto", "cpu"):  # a bad one is refused now, though only the segmenter may need it
            from texbender.devices import resolve_device

            resolve_device(options.device)
        progress.note("Model: none. Method: project.")
        if not options.refine:
            progress.warn("--no-refine has no effect without a model: projection always uses the pictures' pixels.")
        return cls(options, None)

    def paint(
        self, aligner: Aligner, views: Sequence[View], evidence: Evidence, canvas: Canvas, progress: Progress
    ) -> Painting:
        """Project the pictures, complete the unseen side, and let any model paint under both.

        Args:
            aligner: Holds the mesh's surface and symmetries.
            views: Every picture, also those that show another object.
            evidence: The pictures that show the mesh, each with its light.
            canvas: The texels to paint.
            progress: Times the stages.

        Returns:
            A material at each of the canvas's points.
        """
        surface = aligner.surface
        seed = self.options.seed
        with progress.stage("project"):
            seen = read_pictures(surface, canvas, evidence)
        with progress.stage("complete"):
            paint = project(surface, aligner.symmetries, canvas, evidence, seen, views[0], seed, progress)
        if self.model is None:
            return Painting(paint, seen, {"model": None, "method": "project", "generation": None})
        from texbender.texturing.fill import Projection

        paint, report = self.model.paint_over(Projection(canvas, paint, seen), surface, views, evidence, progress)
        return Painting(paint, seen, report)
