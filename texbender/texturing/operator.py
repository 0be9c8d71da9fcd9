"""The render operator H for a picture: its recovered camera and light."""

import torch

from texbender.assets.mesh import Mesh
from texbender.renderers.rig import RenderSettings
from texbender.renderers.view import PreparedView, prepare_view
from texbender.renderers.visibility import Visibility
from texbender.texturing.observation import Observation


def view_of(mesh: Mesh, visibility: Visibility, observation: Observation, device: torch.device) -> PreparedView:
    # The recovered light casts its own shadows, and was fitted to the picture's sRGB values.
    settings = RenderSettings(supersampling=round(observation.patch.shape[2] ** 0.5), occlusion_samples=0, tone="srgb")
    return prepare_view(mesh, visibility, observation.camera, observation.light, settings, device, mesh.see_through)
