"""The buttons."""

from dataclasses import dataclass, field
from pathlib import Path
from time import sleep
from typing import Any, ClassVar

import bpy

from .job import Job, JobError

_POLL_SECONDS = 0.2


@dataclass
class Status:
    """What the panel shows. It is kept out of the scene, so that undo and saving leave it alone."""

    job: Job | None = None
    messages: list[str] = field(default_factory=list)


status = Status()


def stop_running_job() -> None:
    """End the child process, if there is one. The scene stays as it is."""
    if status.job:
        status.job.close()
        status.job = None


class AddInputs(bpy.types.Operator):
    """Add pictures or a video of the object, or with no file selected, the whole folder"""

    bl_idname = "texbender.add_inputs"
    bl_label = "Add Pictures or a Video"
    bl_options: ClassVar = {"UNDO"}

    directory: bpy.props.StringProperty(subtype="DIR_PATH")
    files: bpy.props.CollectionProperty(type=bpy.types.OperatorFileListElement, options={"SKIP_SAVE"})

    def invoke(self, context: Any, _event: Any) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: Any) -> set[str]:
        settings = context.scene.texbender
        for name in [file.name for file in self.files] or [""]:
            settings.inputs.add().path = str(Path(self.directory, name))
        settings.selected = len(settings.inputs) - 1
        return {"FINISHED"}


class RemoveInput(bpy.types.Operator):
    """Take the selected file off the list"""

    bl_idname = "texbender.remove_input"
    bl_label = "Remove"
    bl_options: ClassVar = {"UNDO"}

    def execute(self, context: Any) -> set[str]:
        settings = context.scene.texbender
        settings.inputs.remove(settings.selected)
        settings.selected = max(min(settings.selected, len(settings.inputs) - 1), 0)
        return {"FINISHED"}


class Texture(bpy.types.Operator):
    """Give the active object a material that looks like the pictures"""

    bl_idname = "texbender.texture"
    bl_label = "Texture"
    bl_options: ClassVar = {"UNDO"}  # the scene changes only as the job ends, and so in one step

    @classmethod
    def poll(cls, context: Any) -> bool:
        target = context.active_object
        if target is None or target.type != "MESH" or target.library or target.data.library:
            cls.poll_message_set("Select a mesh object of this file")
        elif context.mode != "OBJECT":
            cls.poll_message_set("Go to Object Mode")
        elif not context.scene.texbender.inputs:
            cls.poll_message_set("Add a picture or a video")
        else:
            return status.job is None
        return False

    def invoke(self, context: Any, _event: Any) -> set[str]:
        """From the button: Blender stays usable while the job runs."""
        self._start(context)
        self.timer = context.window_manager.event_timer_add(_POLL_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[str]:
        if event.type != "TIMER":
            return {"PASS_THROUGH"}
        outcome = self._advance()
        for area in (area for window in context.window_manager.windows for area in window.screen.areas):
            for region in (region for region in area.regions if area.type == "VIEW_3D" and region.type == "UI"):
                region.tag_redraw()
        if outcome:
            context.window_manager.event_timer_remove(self.timer)
        return outcome or {"PASS_THROUGH"}

    def cancel(self, context: Any) -> None:
        """Called by Blender when the window closes or another file is opened."""
        context.window_manager.event_timer_remove(self.timer)
        stop_running_job()

    def execute(self, context: Any) -> set[str]:
        """From a script: this returns when the job has ended."""
        self._start(context)
        try:
            while not (outcome := self._advance()):
                sleep(_POLL_SECONDS)
        finally:
            stop_running_job()
        return outcome

    def _start(self, context: Any) -> None:
        command = context.preferences.addons[__package__].preferences.command
        self.job = status.job = Job(command, context.active_object, context.scene.texbender)
        status.messages = []

    def _advance(self) -> set[str] | None:
        """The operator's outcome, or None while the job goes on."""
        if status.job is not self.job:
            return {"CANCELLED"}
        try:
            if not self.job.advance():
                return None
        except Exception as error:  # whatever went wrong, the panel must not go on showing a job
            stop_running_job()
            status.messages = [str(error) if isinstance(error, JobError) else f"{type(error).__name__}: {error}"]
            self.report({"ERROR"}, status.messages[0])
            return {"CANCELLED"}
        stop_running_job()
        status.messages = self.job.warnings
        for warning in status.messages:
            self.report({"WARNING"}, warning)
        return {"FINISHED"}


class Cancel(bpy.types.Operator):
    """Stop the job, and leave the object as it is"""

    bl_idname = "texbender.cancel"
    bl_label = "Cancel"

    def execute(self, _context: Any) -> set[str]:
        stop_running_job()
        return {"FINISHED"}


CLASSES = (AddInputs, RemoveInput, Texture, Cancel)
