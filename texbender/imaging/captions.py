"""Captions as Stable Diffusion reads them. Each is embedded once, and kept on disk."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from texbender.files import write_bytes


@dataclass(frozen=True)
class TextEmbeddings:
    """The embeddings of one `base` model. `pipeline` loads its text encoders, and is called only for new captions."""

    base: str
    pipeline: Callable[[], Any]
    cache: Path | None
    device: torch.device

    def _path(self, caption: str) -> Path:
        encoder_files = sorted(Path(self.base).glob("text_encoder*/*"))
        source = [(str(path.resolve()), path.stat().st_mtime_ns) for path in encoder_files] or self.base
        digest = hashlib.sha256(repr((source, caption)).encode()).hexdigest()[:32]
        folder = self.cache or platformdirs.user_cache_path("texbender") / "text"
        return folder / f"{digest}.safetensors"

    @torch.no_grad()
    def ensure(self, captions: Sequence[str]) -> None:
        """Embed and store those of `captions` that are not on disk yet."""
        if missing := sorted({caption for caption in captions if not self._path(caption).exists()}):
            pipeline = self.pipeline().to(self.device)
            for caption in missing:
                tokens, _, pooled, _ = pipeline.encode_prompt(caption, None, None, do_classifier_free_guidance=False)
                write_bytes(self._path(caption), save({"tokens": tokens.contiguous(), "pooled": pooled.contiguous()}))

    def of(self, captions: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The tokens [B, M, C] and the pooled embeddings [B, D] of `captions`."""
        self.ensure(captions)
        stored = [load_file(self._path(caption), str(self.device)) for caption in captions]
        tokens = torch.cat([entry["tokens"] for entry in stored])
        pooled = torch.cat([entry["pooled"] for entry in stored])
        return tokens.float(), pooled.float()
