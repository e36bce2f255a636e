import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from schemas.problem import Refusal
from schemas.settings import settings
from service.base.images import check, decode, thumbnail_of
from tests.workers.encoders.pictures import saved, stripes
from workers.encoders.images import image_views

WIDTHS = {
    "colour_moments": 9,
    "hsv_histogram": 72,
    "correlogram": 64,
    "gabor": 48,
    "wavelet": 40,
    "edges": 36,
}


def encode_image(content):
    return image_views(decode(content))


@pytest.mark.parametrize("image", [stripes(), Image.new("1", (1, 1)), Image.new("RGB", (9_000, 2), "white")])
def test_any_image_gives_six_finite_views(image):
    views = encode_image(saved(image))
    assert {name: view.shape for name, view in views.items()} == {
        name: (width,) for name, width in WIDTHS.items()
    }
    assert all(view.dtype == np.float32 and np.isfinite(view).all() for view in views.values())


@pytest.mark.parametrize("name", WIDTHS)
def test_each_view_sees_its_own_aspect_and_not_a_shift(name):
    is_colour = name in ("colour_moments", "hsv_histogram", "correlogram")
    changed = stripes((30, 30, 200), 28) if is_colour else stripes(period=28).rotate(90)
    first, shifted, other = (
        encode_image(saved(one))[name] for one in (stripes(period=28), stripes(period=28, shift=14), changed)
    )
    assert 3 * np.linalg.norm(first - shifted) < np.linalg.norm(first - other)


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        (saved(Image.new("L", (8, 8), 90), "JPEG"), (90, 90, 90)),
        (saved(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
        (saved(Image.new("RGBA", (8, 8), (0, 0, 0, 0))), (255, 255, 255)),
        (saved(Image.new("P", (8, 8), 0), "GIF", transparency=0), (255, 255, 255)),
        (saved(Image.fromarray(np.uint16([[30_000, 0, 60_000]]))), (127, 127, 127)),
        (saved(Image.new("RGB", (8, 8), "blue"), "WEBP", lossless=True), (0, 0, 255)),
    ],
    ids=["grey", "CMYK", "transparent", "palette", "16 bits", "WebP"],
)
def test_every_mode_is_read_as_it_looks(content, colour):
    np.testing.assert_allclose(decode(content).getpixel((0, 0)), colour, atol=3)


def test_a_rotated_photo_is_read_upright_and_its_thumbnail_keeps_no_metadata():
    upright, exif = Image.new("RGB", (600, 1200), "white"), Image.Exif()
    upright.paste("black", (0, 0, 600, 300))
    exif[ExifTags.Base.Orientation] = 6
    small = Image.open(
        io.BytesIO(thumbnail_of(decode(saved(upright.rotate(90, expand=True), "JPEG", exif=exif))))
    )
    assert (small.format, small.size, dict(small.getexif())) == ("JPEG", (128, 256), {})
    assert small.getpixel((64, 10))[0] < 10 < 245 < small.getpixel((64, 240))[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "not an image"), (b"<svg/>", "not an image"), (saved(stripes(), "JPEG")[:-900], "cut short")],
    ids=range(3),
)
@pytest.mark.parametrize("read", [check, encode_image])
def test_a_broken_image_is_refused(read, content, message):
    with pytest.raises(Refusal, match=message):
        read(content)


def test_too_many_pixels_are_refused_from_the_header(monkeypatch):
    monkeypatch.setattr(settings(), "max_image_pixels", 1_000)
    with pytest.raises(Refusal, match=r"50,176.*NEXTBATCH_MAX_IMAGE_PIXELS"):
        encode_image(saved(stripes())[:60])
