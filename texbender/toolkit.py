"""What a front end needs besides the package's own names. The command line and the viewer use nothing else.

docs/python.md says what each is for.
"""

from typing import TYPE_CHECKING

from texbender.lazy import on_first_use

if TYPE_CHECKING:
    from texbender.alignment.segmentation.weights import fetch_weights, weights_on_disk
    from texbender.alignment.verdict import Remedy, Verdict
    from texbender.assets.loading import Asset
    from texbender.assets.movies import best_movie_suffix, write_movie
    from texbender.assets.pictures import load_picture
    from texbender.datasets.layout import MANIFEST_FILE
    from texbender.evaluation.report import PAGE_FILE
    from texbender.evaluation.scores import error_map
    from texbender.jobs.outputs import Inputs, check_output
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
    from texbender.texturing.options import AlphaChoice, Method, UpChoice, UvChoice
    from texbender.texturing.wording import parse_pixels, summary_of

__all__ = [
    "MANIFEST_FILE",
    "PAGE_FILE",
    "AlphaChoice",
    "Asset",
    "Channel",
    "Environment",
    "Inputs",
    "Method",
    "Remedy",
    "RenderSettings",
    "Rig",
    "UpChoice",
    "UvChoice",
    "Verdict",
    "best_movie_suffix",
    "check_output",
    "choose_model",
    "error_map",
    "fetch_trellis2",
    "fetch_weights",
    "flow_size",
    "import_adapter",
    "load_bundle",
    "load_picture",
    "map_directions",
    "paired_inputs",
    "parse_pixels",
    "read_table",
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
    "Inputs": "jobs.outputs",
    "MANIFEST_FILE": "datasets.layout",
    "Method": "texturing.options",
    "PAGE_FILE": "evaluation.report",
    "Remedy": "alignment.verdict",
    "RenderSettings": "renderers.rig",
    "Rig": "renderers.rig",
    "UpChoice": "texturing.options",
    "UvChoice": "texturing.options",
    "Verdict": "alignment.verdict",
    "best_movie_suffix": "assets.movies",
    "check_output": "jobs.outputs",
    "choose_model": "texturing.completers",
    "error_map": "evaluation.scores",
    "fetch_trellis2": "models.hub",
    "fetch_weights": "alignment.segmentation.weights",
    "flow_size": "models.pipeline_file",
    "import_adapter": "models.paper_import",
    "load_bundle": "texturing.bundles",
    "load_picture": "assets.pictures",
    "map_directions": "renderers.lighting",
    "paired_inputs": "texturing.inputs",
    "parse_pixels": "texturing.wording",
    "read_table": "jobs.tables",
    "studio": "renderers.lighting",
    "summary_of": "texturing.wording",
    "weights_on_disk": "alignment.segmentation.weights",
    "write_movie": "assets.movies",
}
__getattr__ = on_first_use(__name__, _HOMES)
