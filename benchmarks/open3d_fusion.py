"""Open3D's colour-map optimisation (Zhou and Koltun 2014) behind our command line, so that one scorer judges both.

    python ../shared/tools/captures.py score CAPTURE ... --give-cameras --command "python benchmarks/open3d_fusion.py"

It colours vertices, so the mesh is first subdivided. Open3D is not a dependency: install it first.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import open3d as o3d
import trimesh

from texbender.arrays import to_bytes, to_linear

MOST_FACES = 1_500_000  # about as many vertices as 1,024² maps have texels in use
ITERATIONS = 100  # as in Open3D's tutorial
DIAGONAL = 0.5  # metres; Open3D's thresholds are for a thing of about this size


def subdivided(shape: trimesh.Trimesh) -> o3d.geometry.TriangleMesh:
    """`shape`, with its faces split evenly into up to `MOST_FACES`."""
    mesh = o3d.geometry.TriangleMesh(
        o3d.utility.Vector3dVector(shape.vertices), o3d.utility.Vector3iVector(shape.faces)
    )
    splits = int(np.log(MOST_FACES / len(shape.faces)) / np.log(4))
    return mesh.subdivide_midpoint(splits) if splits > 0 else mesh


def parameters_of(camera: dict, scale: float) -> o3d.camera.PinholeCameraParameters:
    """One of our `camera` files, for the mesh at that `scale`."""
    parameters = o3d.camera.PinholeCameraParameters()
    parameters.intrinsic = o3d.camera.PinholeCameraIntrinsic(camera["width"], camera["height"], np.array(camera["K"]))
    pose = np.array(camera["mesh_to_camera"])
    pose[:3, 3] *= scale
    parameters.extrinsic = pose
    return parameters


def with_depth(
    picture: Path, camera: o3d.camera.PinholeCameraParameters, scene: o3d.t.geometry.RaycastingScene
) -> o3d.geometry.RGBDImage:
    """The `picture`, with the depth that its `camera` sees in the `scene`."""
    lens = camera.intrinsic
    rays = scene.create_rays_pinhole(lens.intrinsic_matrix, camera.extrinsic, lens.width, lens.height)
    depth = np.nan_to_num(scene.cast_rays(rays)["t_hit"].numpy(), posinf=0)
    return o3d.geometry.RGBDImage.create_from_color_and_depth(
        o3d.io.read_image(str(picture)), o3d.geometry.Image(depth), 1.0, np.inf, convert_rgb_to_intensity=False
    )


def main() -> None:
    """Write the coloured mesh, and a report that repeats the given cameras."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("verb", choices=["texture"])
    parser.add_argument("mesh", type=Path)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--camera", type=Path, action="append", required=True)
    parser.add_argument("-o", dest="output", type=Path, required=True)
    parser.add_argument("--report", type=Path, required=True)
    given = parser.parse_args()
    shape = trimesh.load_mesh(given.mesh)
    scale = DIAGONAL / shape.scale
    shape.apply_scale(scale)
    scene = o3d.t.geometry.RaycastingScene()
    scene.add_triangles(shape.vertices.astype(np.float32), shape.faces.astype(np.uint32))
    cameras = [json.loads(path.read_bytes()) for path in given.camera]
    trajectory = o3d.camera.PinholeCameraTrajectory()
    trajectory.parameters = [parameters_of(camera, scale) for camera in cameras]
    frames = [with_depth(*view, scene) for view in zip(given.pictures, trajectory.parameters, strict=True)]
    option = o3d.pipelines.color_map.NonRigidOptimizerOption(maximum_iteration=ITERATIONS, maximum_allowable_depth=1e6)
    mesh, _ = o3d.pipelines.color_map.run_non_rigid_optimizer(subdivided(shape), frames, trajectory, option)
    colours = to_bytes(to_linear(np.asarray(mesh.vertex_colors)))
    vertices = np.asarray(mesh.vertices) / scale
    trimesh.Trimesh(vertices, np.asarray(mesh.triangles), vertex_colors=colours, process=False).export(given.output)
    views = [{"camera": camera, "shows_mesh": True, "verdict": "sure"} for camera in cameras]
    given.report.write_text(json.dumps({"views": views}))


if __name__ == "__main__":
    main()
