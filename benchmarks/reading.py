"""The time and memory of reading a large capture, against decoding it and nothing more.

    python benchmarks/reading.py VIDEO FOLDER

From the short VIDEO it makes 100 pictures of 12 megapixels and two minutes of 4K video in FOLDER, if need be.
Each is then read in a process of its own, which asks for every frame at 1,024 pixels and at full size. This needs the
`mp4` extra, and Linux or macOS.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import cv2
import imageio_ffmpeg
from PIL import Image

from texbender.capture.inputs import frames_in

CLIP_SECONDS = 4  # that are enlarged, and then repeated
BASELINE_FRAMES = 240  # of the video, from which the time to decode all is worked out


def make_inputs(source: Path, pictures: Path, video: Path) -> None:
    def ffmpeg(*words: object) -> None:
        subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "fatal", *map(str, words)], check=True)

    if not pictures.exists():
        pictures.mkdir(parents=True)
        enlarged = "framestep=4,scale=4032:3024:flags=fast_bilinear,noise=c0s=6"
        ffmpeg(
            "-i", source, "-vf", enlarged, "-fps_mode", "passthrough", "-frames:v", 100, "-q:v", 2, pictures / "%d.jpg"
        )
    if not video.exists():
        clip = video.with_name("clip.mp4")
        enlarged = "framestep=3,setpts=N/30/TB,scale=3840:2160:flags=fast_bilinear,setsar=1"
        ffmpeg("-i", source, "-an", "-vf", enlarged, "-r", 30, "-t", CLIP_SECONDS, "-preset", "ultrafast", clip)
        ffmpeg("-stream_loop", 120 // CLIP_SECONDS - 1, "-i", clip, "-c", "copy", video)


def decoding_seconds(path: Path) -> float:
    """Of the processor, to decode all of `path` to pixels."""
    started = time.process_time()
    if path.is_dir():
        for file in path.iterdir():
            Image.open(file).load()
        return time.process_time() - started
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    decoded = sum(capture.read()[0] for _ in range(BASELINE_FRAMES))
    return (time.process_time() - started) * capture.get(cv2.CAP_PROP_FRAME_COUNT) / decoded


def measure(path: Path) -> None:
    started = time.process_time()
    frames = frames_in(path)
    opened = time.process_time()
    for frame in frames:
        frame.reduced(1024)
    reduced = time.process_time()
    for frame in frames:
        frame.rgb  # noqa: B018
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    baseline = decoding_seconds(path)
    print(
        f"{path.name}: {len(frames)} frames, peak {peak / 1e9:.2f} GB. Against decoding all of it ({baseline:.0f} s): "
        f"opening {(opened - started) / baseline:.2f}, all at 1,024 pixels {(reduced - opened) / baseline:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    inputs = options.folder / "pictures", options.folder / "4k.mp4"
    make_inputs(options.video, *inputs)
    for path in inputs:
        subprocess.run([sys.executable, __file__, "--measure", path], check=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(Path(sys.argv[2]))
    else:
        main()
