"""What a job's options ask of a model. This module needs no torch, so that a job without a model never loads it."""

from dataclasses import replace

from texbender.errors import InputError
from texbender.models import hub
from texbender.models.pipeline_file import flow_size
from texbender.texturing.options import Method, TextureOptions


def method_asked(options: TextureOptions) -> Method:
    """Return the method that `options` name, given that a feedback weight or a shortcut asks for feedback."""
    if options.feedback_weight is None and options.shortcut is None:
        return options.method
    if options.method not in ("auto", "feedback"):
        raise InputError(f"--feedback-weight and --shortcut are for --method feedback, not {options.method}.")
    if options.shortcut not in (None, 1) and options.feedback_weight not in (None, 1):
        raise InputError("A --shortcut step has no look-ahead to weight, so --feedback-weight must be 1 or left out.")
    return "feedback"


def needs_model(options: TextureOptions) -> bool:
    """Return whether `options` have one that means nothing without a model."""
    return options.alpha == "generate" or options.adapter is not None


def allows_projection(options: TextureOptions) -> bool:
    """Return whether `options` leave both the model and the method open, so that projection would do."""
    return options.model == "auto" and method_asked(options) == "auto" and not needs_model(options)


def may_use_model(options: TextureOptions) -> bool:
    """Return False if `options` and the files on disk leave only projection, whatever the device is."""
    if options.existing != "replace":
        if not allows_projection(replace(options, method="auto") if options.method == "project" else options):
            raise InputError(
                f"With --existing {options.existing}, the old texture takes the model's place, "
                "so leave out the model, its adapter and its method."
            )
        if options.existing == "keep" and options.completer is not None:
            raise InputError("With existing='keep' nothing is completed, so leave out the completer.")
        return False
    if options.completer is not None:
        if options.model != "auto" or options.adapter is not None or method_asked(options) not in ("auto", "project"):
            raise InputError("A completer takes the model's place, so leave out the model, its adapter and its method.")
        return False
    if method_asked(options) == "project":
        if needs_model(options):
            raise InputError("--alpha generate and --adapter need a model, and --method project uses none.")
        return False
    return not (allows_projection(options) and hub.missing_files([flow_size(options.resolution)], options.dinov3))
