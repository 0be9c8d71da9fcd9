"""Convert the FlowBender authors' denoiser checkpoints to adapters."""

import pickle
from typing import Literal

import torch

from texbender.errors import InputError
from texbender.files import PathLike
from texbender.models.adapters import PAPER_RIG, AdapterConfig, dit_digest, is_trained, save_adapter


def import_adapter(
    checkpoint: PathLike, output: PathLike, feedback: Literal["clean", "x_t"] | None = None, alpha: float | None = None
) -> AdapterConfig:
    """Convert a checkpoint without running any of its pickled code.

    Args:
        checkpoint: A denoiser_step file.
        output: The adapter's new folder.
        feedback: The kind that it was trained with, which the file does not record; None for a baseline.
        alpha: LoRA's, which it does not record either. By default the rank, as in the authors' runs.

    Returns:
        The adapter's config.
    """
    try:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{checkpoint} holds pickled code, or is damaged. It was not run.") from error
    except (OSError, RuntimeError, EOFError, ValueError) as error:
        raise InputError(f"Cannot read {checkpoint}: {str(error).splitlines()[0]}") from error
    needed = ("out_layer.base_layer.weight", "out_layer.lora_A.default.weight")
    if not isinstance(state, dict) or not all(isinstance(state.get(name), torch.Tensor) for name in needed):
        raise InputError(f"{checkpoint} is not a FlowBender denoiser with LoRA. Use a denoiser_step file from ckpts/.")
    if "input_layer.weight" in state and feedback is None:
        raise InputError(
            f"{checkpoint} takes feedback but does not say which kind. "
            "Pass --feedback clean for a with_prox_grad run, or --feedback x_t for a with_grad run."
        )
    if "input_layer.weight" not in state and feedback is not None:
        raise InputError(f"{checkpoint} is a baseline with no feedback input, so leave out --feedback.")
    if alpha is not None and not 0 < alpha < float("inf"):
        raise InputError("--alpha must be above zero.")
    rank = len(state[needed[1]])
    config = AdapterConfig(
        base_model="trellis2",
        base_digest=dit_digest(state[needed[0]]),
        feedback=feedback,
        rig=PAPER_RIG,
        rank=rank,
        alpha=alpha or rank,
        time_shift=1.0,  # the authors' code samples at even times
        verified=False,
    )
    save_adapter(output, config, {name: tensor for name, tensor in state.items() if is_trained(name)})
    return config
