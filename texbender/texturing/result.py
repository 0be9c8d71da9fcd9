"""A textured asset, and the account of how it was made."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2

from texbender.arrays import Array
from texbender.assets.gltf import Document
from texbender.assets.loading import Asset
from texbender.assets.patch import Maps
from texbender.assets.pictures import encode_png
from texbender.assets.scene import flatten
from texbender.errors import plain_errors
from texbender.exports import ExportOptions, ImageFormat, Target, Unit, Up
from texbender.exports.saving import add_export
from texbender.files import PathLike
from texbender.interrupts import interruptible
from texbender.jobs.outputs import Delivery, Inputs
from texbender.texturing.keeping import KeptViews
from texbender.texturing.report import Comparison, Report
from texbender.texturing.saving import Destination, add_maps, add_views
from texbender.texturing.web_preview import with_unseen_marked, without_ktx2


@dataclass(frozen=True)
class Result:
    """What `texture` returns. Nothing is on the disk until `save` is called."""

    document: Document
    maps: list[Maps]
    report: Report
    inputs: list[Path]  # which saving never replaces
    comparisons: list[Comparison]  # for each picture that shows the mesh; of a long capture, for a few
    kept_views: KeptViews
    subject: Asset  # the textured object without any floor or collider, which `texbender.render` takes
    origins: list[Array]  # [S, S, 3] bytes for each page: how much of each texel was seen, copied and kept

    @property
    def warnings(self) -> list[str]:
        """All that the job warned of."""
        return list(self.report["warnings"])

    def map_files(self) -> dict[str, bytes]:
        """The maps as PNG files, by name."""
        return _numbered([page.png for page in self.maps])

    def provenance_files(self) -> dict[str, bytes]:
        """A PNG file for each page, by name. Red is seen, green copied, blue generated, and black kept."""
        pages = []
        for maps, origins in zip(self.maps, self.origins, strict=True):
            seen, copied, kept = cv2.split(cv2.resize(origins, maps.base_colour.shape[1::-1]))
            generated = 255 - cv2.add(cv2.add(seen, copied), kept)
            pages.append({"provenance": encode_png(cv2.merge([seen, copied, generated]))})
        return _numbered(pages)

    def report_file(self) -> bytes:
        """The report, as JSON."""
        return json.dumps(self.report, indent=2).encode()

    def to_glb(self) -> bytes:
        """The asset, as the bytes of a .glb file."""
        return self.document.to_glb()

    def preview_glb(self, mark_unseen: bool = False) -> bytes:
        """A .glb that a web page can show with no decoder. `mark_unseen` is as for `preview_asset`."""
        return without_ktx2(self._preview(mark_unseen)).to_glb()

    def preview_asset(self, mark_unseen: bool = False) -> Asset:
        """The whole file, to render. `mark_unseen` tints what was invented magenta, and what was copied cyan."""
        document = self._preview(mark_unseen)
        return Asset(self.subject.path, document, flatten(document))

    def _preview(self, mark_unseen: bool) -> Document:
        return with_unseen_marked(self.document, self.maps, self.origins) if mark_unseen else self.document

    def save(
        self,
        path: PathLike,
        *,
        report: PathLike | None = None,
        maps: PathLike | None = None,
        keep: PathLike | None = None,
        target: Target | None = None,
        up: Up | None = None,
        unit: Unit | None = None,
        occlusion: bool = False,
        image_format: ImageFormat | None = None,
    ) -> list[str]:
        """Write the asset. No input is ever replaced, nor any file but `path`, `report` and those that we wrote.

        Args:
            path: A .glb, .gltf, .vrm, .obj, .usdz, .3mf or .fbx file. Some formats get side files.
            report: A .json file for the report.
            maps: A folder for the maps and their provenance, as PNG files.
            keep: A folder for each view's mask, camera and overlay.
            target: What it is for: web, unity, unreal, ar or print.
            up: The mesh's up axis, to stand it upright. With auto, it is the one in the report.
            unit: One unit of the mesh, to give it its true size.
            occlusion: Whether to bake an ambient occlusion map.
            image_format: Of the maps, for the web.

        Returns:
            Warnings: of what the format cannot hold, and of files in `keep` that were left as they are.

        Raises:
            InputError: If a path cannot or may not be written. Then no file has changed.
        """
        with interruptible(), plain_errors():
            delivery = Delivery(Inputs(self.inputs))
            export = ExportOptions(target, self.report["up"] if up == "auto" else up, unit, occlusion, image_format)
            Destination(path, report, maps, keep, export).check(delivery.inputs)
            warnings = []
            if report is not None:
                delivery.add(report, self.report_file())
            if maps is not None:
                add_maps(delivery, maps, self.map_files() | self.provenance_files())
            if keep is not None:
                warnings += add_views(delivery, keep, self.kept_views.files()).warnings
            warnings += add_export(delivery, path, self.document, export).warnings
            delivery.write()
        return warnings


def _numbered(pages: list[dict[str, bytes]]) -> dict[str, bytes]:
    """Each page's PNG files by their names, which hold the page's number if there are several."""
    suffixes = [f"_{number}" for number in range(len(pages))] if len(pages) != 1 else [""]
    return {
        f"{name}{suffix}.png": data for page, suffix in zip(pages, suffixes, strict=True) for name, data in page.items()
    }
