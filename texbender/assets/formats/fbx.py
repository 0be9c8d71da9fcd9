"""FBX. It is converted in a child process, because ufbx's Python binding crashes when it frees a scene."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from texbender.assets.gltf import Document
from texbender.assets.source import LONGEST_QUOTED_ERROR, Source
from texbender.errors import InputError
from texbender.extras import optional_library


def read_fbx(data: bytes, source: Source) -> Document:
    """The document that an FBX file's `data` describes. `source` finds its textures, and gets the worker's notes."""
    optional_library("ufbx", "FBX")
    run = subprocess.run(
        [sys.executable, "-P", "-m", f"{__name__}_worker"],
        input=pickle.dumps((data, source)),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[3]), *filter(None, sys.path)])},
    )
    if run.returncode:
        cause = (run.stderr.decode(errors="replace").strip().splitlines() or [f"exit status {run.returncode}"])[-1]
        raise InputError(f"it is damaged, or not an FBX file ({cause[:LONGEST_QUOTED_ERROR]})")
    document, worker_source = pickle.loads(run.stdout)
    if isinstance(document, InputError):
        raise document
    source.side_files += worker_source.side_files
    source.missing_files += worker_source.missing_files
    source.lost_textures += worker_source.lost_textures
    source.notes += worker_source.notes
    source.dropped.update(worker_source.dropped)
    return document
