"""`texbender.export`."""

from collections.abc import Sequence

from texbender.assets.loading import Asset, load_asset
from texbender.exports.options import ExportOptions, ImageFormat, Target, Unit, Up
from texbender.exports.saving import add_export
from texbender.files import PathLike
from texbender.jobs.outputs import Delivery, Inputs, check_output


def export(
    mesh: PathLike | Asset,
    output: PathLike,
    *,
    target: Target | None = None,
    up: Up | Sequence[float] | None = None,
    unit: Unit | None = None,
    occlusion: bool = False,
    image_format: ImageFormat | None = None,
) -> list[str]:
    """Convert a mesh file, with its materials.

    Args:
        mesh: Any file that TexBender reads, or the asset that was loaded from it.
        output: A .glb, .gltf, .vrm, .obj, .usdz, .3mf or .fbx file. Its suffix picks the format.
        target: What it is for: web, unity, unreal, ar or print.
        up: The mesh's up axis, or any direction (x, y, z). The result is stood upright.
        unit: What one unit of the mesh is: m, cm, mm, in or ft. The result is scaled to its true size.
        occlusion: Whether to bake an ambient occlusion map.
        image_format: For the web, jpeg (the default) or webp.

    Returns:
        Warnings, which name all that the format cannot hold.

    Raises:
        InputError: For bad input, with the cause. Then no file has changed.
    """
    options = ExportOptions(target, up, unit, occlusion, image_format)
    options.check(output)
    asset = mesh if isinstance(mesh, Asset) else load_asset(mesh)
    delivery = Delivery(Inputs([asset.path, *asset.side_files, *asset.missing_files]))
    check_output(output, None, delivery.inputs)
    added = add_export(delivery, output, asset.document, options)
    delivery.write()
    return asset.warnings + added.warnings
