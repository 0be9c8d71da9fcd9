"""Stop `texbender texture` at random moments, and look for what it replaced or left behind.

    python benchmarks/interrupts.py --runs 200

The job is small: a mesh that needs unwrapping, and one picture with its mask and camera. Each run is forked from a
process that has done the imports, and loads its own kernels. Ctrl-C goes to the whole process group, as from a
terminal, and SIGTERM to the job alone, as from `kill`. This needs Linux or macOS.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import trimesh
from PIL import Image

from texbender.renderers.camera import Camera

SIDE = 128  # pixels, of the picture and the texture
EARLIER = {"out.glb": b"an earlier result", "report.json": b"{}"}


def write_inputs(folder: Path) -> list[str]:
    """Write a ball and a picture of it, and return the command line's arguments."""
    trimesh.creation.icosphere(3).export(folder / "ball.glb")
    camera = Camera.orbit(np.zeros(3), 4, 20, 10, 40, SIDE)
    rays = camera.rays(np.arange(SIDE * SIDE)).reshape(SIDE, SIDE, 3)
    mask = np.linalg.norm(np.cross(rays, camera.position), axis=2) < 1
    Image.fromarray(np.uint8(128 + 100 * np.sin(40 * rays))).save(folder / "picture.png")
    Image.fromarray(mask).save(folder / "mask.png")
    (folder / "camera.json").write_text(json.dumps(camera.to_json()))
    options = f"--mask mask.png --camera camera.json --texture-size {SIDE} --method project"
    return f"texture ball.glb picture.png {options} -o out/out.glb --report out/report.json".split()


def serve(arguments: list[str]) -> None:
    """For each line of input, fork a job, and print its process id and later its exit status."""
    import numba

    from texbender.apps.cli import main

    import_module("texbender.texturing.session.session")
    numba.njit(lambda: 0)()  # its compiler takes a second to start
    for _ in sys.stdin:
        if not (pid := os.fork()):
            os.setsid()
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
            print(os.getpid(), flush=True)
            log = os.open("log.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            os.dup2(log, 1)
            os.dup2(log, 2)
            sys.argv[1:] = arguments
            main()
            return
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def survivors(group: int) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def run(server: "subprocess.Popen[str]", folder: Path, number: int, delay: float, expected: bytes) -> str:
    """Send the signal `number` to one job after `delay` seconds, and say what came of it."""
    assert server.stdin and server.stdout
    for path in [*(folder / "out").iterdir()]:
        path.unlink()
    for name, data in EARLIER.items():
        (folder / "out" / name).write_bytes(data)
    print(file=server.stdin, flush=True)
    pid = int(server.stdout.readline())
    time.sleep(delay)
    with suppress(ProcessLookupError):
        if number:
            (os.killpg if number == signal.SIGINT else os.kill)(pid, number)
    # Once the new files are written, their renaming is finished whatever comes.
    was_saving = True
    with suppress(FileNotFoundError):
        was_saving = contents(folder / "out") != EARLIER
    status = int(server.stdout.readline())
    outputs = contents(folder / "out")
    if left := survivors(pid):
        for process in left:
            with suppress(psutil.Error):
                print(process.cmdline())
                process.kill()
        return f"FAULT: left a process, with the exit status {status}"
    if outputs.keys() != EARLIER.keys() or any((folder / "tmp").iterdir()):
        return "FAULT: left a file"
    if outputs == EARLIER:
        return "stopped" if status in (128 + number, -number) and number else f"FAULT: exit status {status}"
    if not number or (was_saving and outputs["out.glb"] == expected and outputs["report.json"] != b"{}"):
        return "already saving"
    return "FAULT: replaced an output"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "out").mkdir()
        (folder / "tmp").mkdir()
        command = [sys.executable, os.path.abspath(__file__), "--serve", *write_inputs(folder)]
        environment = os.environ | {"TMPDIR": str(folder / "tmp"), "PYTHONPATH": os.pathsep.join(sys.path)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as server:
            for _ in range(2):  # the first may compile
                started = time.monotonic()
                if run(server, folder, 0, 0, b"") != "already saving":
                    sys.exit(f"The job fails even when left alone:\n{(folder / 'log.txt').read_text()}")
                seconds = time.monotonic() - started
            expected = (folder / "out" / "out.glb").read_bytes()
            for count in range(options.runs):
                stop = signal.SIGTERM if count % 2 else signal.SIGINT
                outcome = run(server, folder, stop, chance.uniform(0, seconds), expected)
                outcomes[f"{stop.name}: {outcome}"] += 1
                log = (folder / "log.txt").read_text()
                outcomes["printed a traceback"] += "Traceback" in log
                if outcome.startswith("FAULT") or "Traceback" in log:
                    print(f"Run {count}, {stop.name}: {outcome}\n{log}", flush=True)
    faults = sum(count for outcome, count in outcomes.items() if "FAULT" in outcome)
    print(*(f"{outcome}: {count}" for outcome, count in sorted(outcomes.items())), f"faults: {faults}", sep="\n")
    sys.exit(faults > 0)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(sys.argv[2:])
    else:
        main()
