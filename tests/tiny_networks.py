"""Random miniatures of SD3.5, HED and Depth Anything, in their real classes and file layouts."""

import string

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
