"""Write a sequence of pictures as a GIF or an MP4."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from texbender.files import PathLike, atomic_path

MOVIE_SUFFIXES = (".gif", ".mp4")
_FRAMES_PER_SECOND = 12.5
_BACKDROP = (236, 236, 238, 255)


def write_movie(path: PathLike, frames: Iterable[Image.Image]) -> None:
    """RGBA frames, on a light grey backdrop."""
    flat = [Image.alpha_composite(Image.new("RGBA", f.size, _BACKDROP), f).convert("RGB") for f in frames]
    with atomic_path(path) as scratch:
        if Path(path).suffix.lower() == ".gif":
            flat[0].save(
                scratch, "GIF", save_all=True, append_images=flat[1:], duration=1000 / _FRAMES_PER_SECOND, loop=0
            )
            return
        import imageio_ffmpeg

        # An absolute path, so that ffmpeg cannot take a name for an option or a protocol.
        writer = imageio_ffmpeg.write_frames(
            str(scratch.absolute()), flat[0].size, fps=_FRAMES_PER_SECOND, quality=8, macro_block_size=2
        )
        writer.send(None)
        for frame in flat:
            writer.send(frame.tobytes())
        writer.close()
