"""Ray casting on the CPU, by Embree: through embreex, or through Open3D where embreex has no wheel."""

import importlib.util
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array
from texbender.errors import InputError


@dataclass(frozen=True)
class Hits:
    """Where rays first meet a mesh."""

    face: Array  # [P], -1 for a miss
    weights: Array  # [P, 3] barycentric
    distance: Array  # [P]


class RayCaster(ABC):
    """For one mesh. Several threads may cast at once."""

    @abstractmethod
    def cast(self, origins: Array, directions: Array) -> Hits:
        """The first hits of rays from `origins` along `directions` [P, 3]. Either may be one vector for all."""

    @abstractmethod
    def blocked(self, origins: Array, directions: Array) -> Array:
        """[P]: whether each ray from `origins` along `directions` hits anything."""


def _rays(origins: Array, directions: Array) -> list[Array]:
    return [np.ascontiguousarray(side, np.float32) for side in np.broadcast_arrays(origins, directions)]


def _weights(u: Array, v: Array) -> Array:
    return np.stack([1 - u - v, u, v], 1)


class EmbreeCaster(RayCaster):
    """Through embreex."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        from embreex import mesh_construction, rtcore_scene

        self.scene = rtcore_scene.EmbreeScene(robust=True)
        mesh_construction.TriangleMesh(self.scene, np.ascontiguousarray(vertices[faces], np.float32))
        self.blocked(np.zeros((1, 3)), np.ones(3))  # the first ray builds the tree, which threads must not race to do

    def cast(self, origins: Array, directions: Array) -> Hits:
        """The first hits of rays from `origins` along `directions`."""
        found = self.scene.run(*_rays(origins, directions), output=1)
        return Hits(found["primID"], _weights(found["u"], found["v"]), found["tfar"])

    def blocked(self, origins: Array, directions: Array) -> Array:
        """[P]: whether each ray from `origins` along `directions` hits anything."""
        return self.scene.run(*_rays(origins, directions), query="OCCLUDED") >= 0


class Open3DCaster(RayCaster):
    """Through Open3D's own copy of Embree."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        try:
            import open3d
        except (ImportError, OSError) as error:
            raise InputError(
                f"Ray casting needs embreex or Open3D, and Open3D does not load ({error}). "
                "On Debian or Ubuntu it needs: apt install libusb-1.0-0 libgl1 libegl1 libx11-6 libgomp1"
            ) from error
        self.tensor = open3d.core.Tensor
        self.scene = open3d.t.geometry.RaycastingScene()
        self.scene.add_triangles(self.tensor(vertices.astype(np.float32)), self.tensor(faces.astype(np.uint32)))
        self.blocked(np.zeros((1, 3)), np.ones(3))  # as for Embree

    def cast(self, origins: Array, directions: Array) -> Hits:
        """The first hits of rays from `origins` along `directions`."""
        found = self.scene.cast_rays(self.tensor(np.hstack(_rays(origins, directions))))
        face = found["primitive_ids"].numpy().view(np.int32)  # a miss is the largest unsigned number
        return Hits(face, _weights(*found["primitive_uvs"].numpy().T), found["t_hit"].numpy())

    def blocked(self, origins: Array, directions: Array) -> Array:
        """[P]: whether each ray from `origins` along `directions` hits anything."""
        return self.scene.test_occlusions(self.tensor(np.hstack(_rays(origins, directions)))).numpy()


def ray_caster(vertices: Array, faces: Array) -> RayCaster:
    """A caster for the mesh with these `vertices` and `faces`, by whichever library is installed."""
    return (EmbreeCaster if importlib.util.find_spec("embreex") else Open3DCaster)(vertices, faces)
