"""Draw the README's figure from the result of `make demo`."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import texbender

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "texbender" / "example" / "locomotive"
RESULT = ROOT / "out" / "locomotive.glb"
WIDTH, HEIGHT, CAPTION = 480, 360, 34


def main() -> None:
    def view(mesh: Path, azimuth: float) -> Image.Image:
        picture = texbender.render(mesh, azimuth=azimuth, elevation=17, size=WIDTH)
        return picture.crop((0, (WIDTH - HEIGHT) // 2, WIDTH, (WIDTH + HEIGHT) // 2))

    panels = {
        "The picture": Image.open(EXAMPLE.with_suffix(".jpg")).convert("RGBA").resize((WIDTH, HEIGHT)),
        "The bare mesh": view(EXAMPLE.with_suffix(".glb"), 48),
        "The result": view(RESULT, 48),
        "The side that no picture shows": view(RESULT, 235),
    }
    sheet = Image.new("RGB", (len(panels) * WIDTH, HEIGHT + CAPTION), "white")
    for number, (caption, panel) in enumerate(panels.items()):
        sheet.paste(panel, (number * WIDTH, 0), panel)
        where = ((number + 0.5) * WIDTH, HEIGHT + CAPTION / 2)
        ImageDraw.Draw(sheet).text(where, caption, "#333", ImageFont.load_default(22), anchor="mm")
    sheet.save(ROOT / "docs" / "images" / "example.jpg", quality=90, subsampling=0)


if __name__ == "__main__":
    main()
