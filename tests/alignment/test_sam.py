"""Our SAM 2.1 against transformers', on the published weights."""

import json

import torch
from safetensors.torch import load_file

from texbender.alignment.segmentation import weights
from texbender.alignment.segmentation.sam_network import Role, SamNetwork

SIDE = 256


def test_the_network_matches_transformers():
    from transformers import Sam2Config, Sam2Model

    folder = weights.weights_on_disk() or weights.fetch_weights(lambda share: None)
    config = Sam2Config.from_pretrained(folder)
    config.prompt_encoder_config.image_size = SIDE
    config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
    theirs = Sam2Model.from_pretrained(folder, config=config).eval()
    stored = json.loads((folder / weights.CONFIG_FILE).read_text()), load_file(folder / weights.WEIGHTS_FILE)
    ours = SamNetwork(*stored, torch.float32, torch.device("cpu"))
    pixels = 0.2 * torch.randn(SIDE, SIDE, 3, generator=torch.manual_seed(0))
    pixels[60:150, 40:200] += torch.tensor([1.5, -1, 0.3])
    features = ours.encode(pixels)
    points = torch.tensor([[100.0, 90], [20, 220], [35, 55], [205, 160]])
    roles = [Role.INSIDE, Role.OUTSIDE, Role.TOP_LEFT, Role.BOTTOM_RIGHT]
    clicks = {"input_points": points[None, None, :2], "input_labels": torch.tensor([[[1, 0]]])}
    box = {"input_boxes": points[2:].view(1, 1, 4)}
    for used, prompt in ((slice(0, 2), clicks), (slice(2, 4), box), (slice(0, 4), clicks | box)):
        with torch.inference_mode():
            expected = theirs(pixels.permute(2, 0, 1)[None], **prompt)
        logits, scores = ours.decode(features, (points[used] + 0.5) / SIDE, roles[used])
        torch.testing.assert_close(logits, expected.pred_masks[0, 0], atol=2e-3, rtol=1e-3)
        torch.testing.assert_close(scores, expected.iou_scores[0, 0], atol=1e-4, rtol=0)
