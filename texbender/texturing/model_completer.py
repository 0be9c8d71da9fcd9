"""mini or TRELLIS.2 as a completer. It is planned and loaded early, and generates what inpainting cannot copy."""

from collections.abc import Callable
from dataclasses import dataclass

from texbender.assets.mesh import Mesh
from texbender.completion.completer import Completed, CompletionTask
from texbender.progress import Progress
from texbender.renderers.visibility import visibility_for
from texbender.texturing.fill import Projection
from texbender.texturing.generation import Generation, generate
from texbender.texturing.merging import merged
from texbender.texturing.methods import method_asked
from texbender.texturing.options import TextureOptions
from texbender.texturing.planning import Plan, announce, plan_job, without_steering
from texbender.texturing.preview import Preview


@dataclass(frozen=True)
class ModelCompleter:
    """A model that fits the job, and is loading in the background."""

    options: TextureOptions
    plan: Plan
    on_step: Callable[[Preview], None] | None
    finish_loading: Callable[[], None]

    @classmethod
    def planned(
        cls, mesh: Mesh, options: TextureOptions, progress: Progress, on_step: Callable[[Preview], None] | None
    ) -> "ModelCompleter | None":
        """Choose the model and the method, check that they fit, and start loading.

        Args:
            mesh: What will be textured.
            options: The job's choices.
            progress: Told of the choice, and of any doubts about it.
            on_step: Shown the model's guess at each sampling step.

        Returns:
            The completer, or None where the options leave the choice open and no model suits.
        """
        plan = plan_job(options, mesh, progress)
        if plan is None:
            return None
        announce(plan, progress)
        return cls(options, plan, on_step, plan.model.start_loading())

    def complete(self, task: CompletionTask) -> Completed:
        """Generate a material for `task`, and put it under what the pictures and their copies show."""
        plan = self.plan
        progress = task.progress
        if not task.evidence.observations:
            plan = without_steering(plan, method_asked(self.options), progress)
        with progress.stage("encode"):
            self.finish_loading()
        mesh = task.surface.mesh
        visibility = visibility_for(mesh.unit_vertices, mesh.faces, plan.model.device)
        projection = Projection.of(task)
        job = Generation(
            plan=plan,
            surface=task.surface,
            visibility=visibility,
            reference=next((view for view in task.views if view.shows_mesh), task.views[0]),
            observations=task.evidence.observations,
            projection=projection,
            options=self.options,
            on_step=self.on_step,
        )
        generated = generate(job, progress)
        with progress.stage("correct"):
            material = merged(projection, generated, task.surface, self.options.refine)
        account = generated.account | {"visibility": visibility.name, "refined": self.options.refine}
        report = {"model": plan.model.name, "method": plan.method, "generation": account}
        return Completed(material, is_final=True, report=report)
