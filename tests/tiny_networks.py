"""Random miniatures of SD3.5, HED and Depth Anything, in their real classes and file layouts."""

import string

import numpy as np
import torch
import transformers


def write_stable_diffusion(folder):
    import diffusers

    torch.manual_seed(0)
    words = [*string.ascii_lowercase, *(f"{c}</w>" for c in string.ascii_lowercase), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = transformers.CLIPTokenizer(
        vocab={word: n for n, word in enumerate(words)}, merges=[], model_max_length=8
    )
    small = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2}
    text = transformers.CLIPTextConfig(vocab_size=54, projection_dim=8, bos_token_id=52, eos_token_id=53, **small)
    diffusers.StableDiffusion3Pipeline(
        transformer=diffusers.SD3Transformer2DModel(
            sample_size=8,
            in_channels=4,
            out_channels=4,
            num_layers=2,
            attention_head_dim=8,
            num_attention_heads=2,
            joint_attention_dim=16,
            caption_projection_dim=16,
            pooled_projection_dim=16,
            pos_embed_max_size=8,
            qk_norm="rms_norm",
        ),
        vae=diffusers.AutoencoderKL(
            block_out_channels=(4, 4, 4),
            down_block_types=("DownEncoderBlock2D",) * 3,
            up_block_types=("UpDecoderBlock2D",) * 3,
            latent_channels=4,
            norm_num_groups=2,
            shift_factor=0.06,
            scaling_factor=1.5,
        ),
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0),
        text_encoder=transformers.CLIPTextModelWithProjection(text),
        text_encoder_2=transformers.CLIPTextModelWithProjection(text),
        text_encoder_3=None,
        tokenizer=tokenizer,
        tokenizer_2=tokenizer,
        tokenizer_3=None,
    ).save_pretrained(folder)
    return folder


def write_hed(path):
    torch.manual_seed(0)
    tensors = {"norm": torch.full((1, 3, 1, 1), 120.0)}
    for stage, depth in enumerate((2, 2, 3, 3, 3), 1):
        layers = {f"convs.{n}": torch.nn.Conv2d(3 if (stage, n) == (1, 0) else 4, 4, 3) for n in range(depth)}
        for name, layer in (layers | {"projection": torch.nn.Conv2d(4, 1, 1)}).items():
            tensors |= {f"block{stage}.{name}.{part}": value for part, value in layer.state_dict().items()}
    torch.save(tensors, path)
    return path


def write_depth(folder):
    torch.manual_seed(0)
    backbone = transformers.Dinov2Config(
        hidden_size=8,
        num_hidden_layers=4,
        num_attention_heads=2,
        image_size=56,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=8,
        neck_hidden_sizes=[4] * 4,
        fusion_hidden_size=4,
        head_hidden_size=4,
        initializer_range=0.3,
    )
    network = transformers.DepthAnythingForDepthEstimation(config)
    network.head.conv3.weight.data.abs_()  # or its last ReLU may give a flat map
    network.save_pretrained(folder)
    return folder


def write_inception(path):
    """FID's Inception, in its file's layout, with four channels in each layer."""
    square = [(1, 1), (3, 3), (3, 3)]
    seven = [(1, 1), (1, 7), (7, 1)]
    ends = {"branch1x1": [(1, 1)], "branch_pool": [(1, 1)]}
    five = ends | {"branch5x5": [(1, 1), (5, 5)], "branch3x3dbl": square}
    six = ends | {"branch7x7": seven, "branch7x7dbl": [(1, 1), (7, 1), (1, 7), (7, 1), (1, 7)]}
    blocks = {"5b": (4, five), "5c": (16, five), "5d": (16, five)}
    blocks |= {"6a": (16, {"branch3x3": [(3, 3)], "branch3x3dbl": square}), "6b": (24, six)}
    blocks |= {name: (16, six) for name in ("6c", "6d", "6e")}
    blocks |= {"7a": (16, {"branch3x3": square[:2], "branch7x7x3": [*seven, (3, 3)]})}
    layers = {"Conv2d_1a_3x3": (3, 3, 3), "Conv2d_3b_1x1": (4, 1, 1)}
    layers |= {f"Conv2d_{name}_3x3": (4, 3, 3) for name in ("2a", "2b", "4a")}
    for name in ("7b", "7c"):
        blocks[name] = 24, ends | {"branch3x3dbl": square[:2]}
        layers[f"Mixed_{name}.branch3x3_1"] = 24, 1, 1
        for fork in ("branch3x3_2", "branch3x3dbl_3"):
            layers |= {f"Mixed_{name}.{fork}a": (4, 1, 3), f"Mixed_{name}.{fork}b": (4, 3, 1)}
    for name, (inputs, branches) in blocks.items():
        for branch, kernels in branches.items():
            for number, kernel in enumerate(kernels, 1):
                suffix = f"_{number}" if len(kernels) > 1 else ""
                layers[f"Mixed_{name}.{branch}{suffix}"] = inputs if number == 1 else 4, *kernel
    random = np.random.default_rng(0)
    weights = {}
    for name, shape in layers.items():
        weights[f"{name}.conv.weight"] = random.normal(size=(4, *shape)) * (2 / np.prod(shape)) ** 0.5
        weights |= {f"{name}.bn.{part}": random.uniform(0.8, 1.2, 4) for part in ("weight", "running_var")}
        weights |= {f"{name}.bn.{part}": random.uniform(-0.1, 0.1, 4) for part in ("bias", "running_mean")}
    torch.save({name: torch.tensor(values).float() for name, values in weights.items()}, path)
    return path
