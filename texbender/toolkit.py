"""What a front end needs besides the package's own names. The command line and the viewer use nothing else.

docs/python.md says what each is for.
"""

from typing import TYPE_CHECKING

from texbender.lazy import on_first_use

if TYPE_CHECKING:
    from texbender.alignment.segmentation.weights import fetch_weights, weights_on_disk
    from texbender.alignment.verdict import Remedy, Verdict
    from texbender.assets.loading import MESH_SUFFIXES, Asset
    from texbender.assets.movies import best_movie_suffix, write_movie
    from texbender.assets.pictures import load_picture
    from texbender.datasets.layout import MANIFEST_FILE
    from texbender.datasets.sources.unsplash import fetch_unsplash
    from texbender.evaluation.images import evaluate_images
    from texbender.evaluation.report import PAGE_FILE
    from texbender.evaluation.reproduction.run import experiments, paper_needs, reproduce
    from texbender.evaluation.scores import error_map
    from texbender.evaluation.self_test import self_test
    from texbender.imaging.run import run_image_model
    from texbender.jobs.done import files_of
    from texbender.jobs.outputs import Inputs, check_output
    from texbender.jobs.presets import copy_presets, presets
    from texbender.jobs.tables import read_table
    from texbender.models.hub import fetch_trellis2
    from texbender.models.paper_import import import_adapter
    from texbender.models.pipeline_file import flow_size
    from texbender.renderers.channels import Channel
    from texbender.renderers.lighting import Environment, map_directions, studio
    from texbender.renderers.rig import RenderSettings, Rig
    from texbender.texturing.bundles import load_bundle
    from texbender.texturing.completers import choose_model
    from texbender.texturing.inputs import paired_inputs
    from texbender.texturing.options import AlphaChoice, ExistingChoice, Method, UnseenChoice, UpChoice, UvChoice
    from texbender.texturing.web_preview import packed_mesh, packed_triangles
    from texbender.texturing.wording import parse_pixels, summary_of
    from texbender.training.loop import Status
    from texbender.training.spiral import run_spiral

__all__ = [
    "MANIFEST_FILE",
    "MESH_SUFFIXES",
    "PAGE_FILE",
    "AlphaChoice",
    "Asset",
    "Channel",
    "Environment",
    "ExistingChoice",
    "Inputs",
    "Method",
    "Remedy",
    "RenderSettings",
    "Rig",
    "Status",
    "UnseenChoice",
    "UpChoice",
    "UvChoice",
    "Verdict",
    "best_movie_suffix",
    "check_output",
    "choose_model",
    "copy_presets",
    "error_map",
    "evaluate_images",
    "experiments",
    "fetch_trellis2",
    "fetch_unsplash",
    "fetch_weights",
    "files_of",
    "flow_size",
    "import_adapter",
    "load_bundle",
    "load_picture",
    "map_directions",
    "packed_mesh",
    "packed_triangles",
    "paired_inputs",
    "paper_needs",
    "parse_pixels",
    "presets",
    "read_table",
    "reproduce",
    "run_image_model",
    "run_spiral",
    "self_test",
    "studio",
    "summary_of",
    "weights_on_disk",
    "write_movie",
]

_HOMES = {
    "AlphaChoice": "texturing.options",
    "Asset": "assets.loading",
    "Channel": "renderers.channels",
    "Environment": "renderers.lighting",
    "ExistingChoice": "texturing.options",
    "Inputs": "jobs.outputs",
    "MANIFEST_FILE": "datasets.layout",
    "MESH_SUFFIXES": "assets.loading",
    "Method": "texturing.options",
    "PAGE_FILE": "evaluation.report",
    "Remedy": "alignment.verdict",
    "RenderSettings": "renderers.rig",
    "Rig": "renderers.rig",
    "Status": "training.loop",
    "UnseenChoice": "texturing.options",
    "UpChoice": "texturing.options",
    "UvChoice": "texturing.options",
    "Verdict": "alignment.verdict",
    "best_movie_suffix": "assets.movies",
    "check_output": "jobs.outputs",
    "choose_model": "texturing.completers",
    "copy_presets": "jobs.presets",
    "error_map": "evaluation.scores",
    "evaluate_images": "evaluation.images",
    "experiments": "evaluation.reproduction.run",
    "fetch_trellis2": "models.hub",
    "fetch_unsplash": "datasets.sources.unsplash",
    "fetch_weights": "alignment.segmentation.weights",
    "files_of": "jobs.done",
    "flow_size": "models.pipeline_file",
    "import_adapter": "models.paper_import",
    "load_bundle": "texturing.bundles",
    "load_picture": "assets.pictures",
    "map_directions": "renderers.lighting",
    "packed_mesh": "texturing.web_preview",
    "packed_triangles": "texturing.web_preview",
    "paired_inputs": "texturing.inputs",
    "paper_needs": "evaluation.reproduction.run",
    "parse_pixels": "texturing.wording",
    "presets": "jobs.presets",
    "read_table": "jobs.tables",
    "reproduce": "evaluation.reproduction.run",
    "run_image_model": "imaging.run",
    "run_spiral": "training.spiral",
    "self_test": "evaluation.self_test",
    "studio": "renderers.lighting",
    "summary_of": "texturing.wording",
    "weights_on_disk": "alignment.segmentation.weights",
    "write_movie": "assets.movies",
}
__getattr__ = on_first_use(__name__, _HOMES)
