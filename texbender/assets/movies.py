"""Write a sequence of pictures as a GIF or an MP4."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from texbender.extras import missing_modules, optional_library, require_extra
from texbender.files import PathLike, atomic_path

MOVIE_SUFFIXES = (".gif", ".mp4")
_FRAMES_PER_SECOND = 12.5  # GIF counts in hundredths of a second, and this is a whole number of them
BACKDROP = (236, 236, 238, 255)
_H264_RATE_FACTOR = 10  # low enough that texture detail shows no blocks


def best_movie_suffix() -> str:
    """The suffix of MP4 where its extra is installed, and otherwise that of GIF."""
    return ".gif" if missing_modules("mp4") else ".mp4"


def check_writer(path: PathLike) -> None:
    """Raise an InputError if `path` is an MP4 and its extra is missing. Call it before rendering the frames."""
    if Path(path).suffix.lower() == ".mp4":
        require_extra("mp4", "MP4, unlike GIF,")


def write_movie(path: PathLike, frames: Iterable[Image.Image]) -> None:
    """Write the RGBA `frames`, on a light grey backdrop, to `path`: a GIF or an MP4, by its suffix."""
    flat = [Image.alpha_composite(Image.new("RGBA", frame.size, BACKDROP), frame).convert("RGB") for frame in frames]
    with atomic_path(path) as scratch:
        if Path(path).suffix.lower() == ".gif":
            milliseconds = 1000 / _FRAMES_PER_SECOND
            flat[0].save(scratch, "GIF", save_all=True, append_images=flat[1:], duration=milliseconds, loop=0)
        else:
            _write_mp4(scratch, flat)


def _write_mp4(path: Path, frames: list[Image.Image]) -> None:
    """imageio-ffmpeg's own writer ignores ffmpeg's exit status, and so would pass off a cut file as whole."""
    imageio_ffmpeg = optional_library("imageio_ffmpeg", "MP4")
    width, height = frames[0].size
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {_FRAMES_PER_SECOND} -i -"
    even_sides = "scale=ceil(iw/2)*2:ceil(ih/2)*2"
    encoding = f"-vf {even_sides} -c:v libx264 -pix_fmt yuv420p -crf {_H264_RATE_FACTOR}"
    # An absolute path, so that ffmpeg cannot take a name for an option or a protocol.
    arguments = ["-v", "error", "-xerror", *source.split(), *encoding.split(), str(path.absolute())]
    run = subprocess.run(
        [imageio_ffmpeg.get_ffmpeg_exe(), *arguments],
        input=b"".join(frame.tobytes() for frame in frames),
        capture_output=True,
        restore_signals=False,  # so that a limit on file size is an error that ffmpeg names, and not its death
    )
    if run.returncode:
        complaints = run.stderr.decode(errors="replace").splitlines() or [f"exit status {run.returncode}"]
        raise OSError(f"ffmpeg failed ({complaints[-1].rpartition(': ')[2]})")
