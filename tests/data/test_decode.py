import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from crackqa.data.decode import UnreadableImage, decode

RGB = np.random.RandomState(0).randint(0, 256, (24, 40, 3), "uint8")
GREY = RGB[:, :, 0]


def saved(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **{"lossless": True, **options})
    return stream.getvalue()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("RGB", "PNG"),
        ("RGB", "BMP"),
        ("RGB", "TIFF"),
        ("RGB", "WEBP"),
        ("RGBA", "PNG"),
        ("CMYK", "TIFF"),
    ],
)
def test_colour_in_any_container(mode, kind):
    assert (decode(saved(Image.fromarray(RGB).convert(mode), kind)) == RGB).all()


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("mode", ["L", "LA", "P", "16-bit"])
def test_grey_in_any_form(mode, kind):
    image = (
        Image.fromarray(GREY.astype("uint16") * 257)
        if mode == "16-bit"
        else Image.fromarray(GREY).convert(mode)
    )
    assert (decode(saved(image, kind)) == GREY[:, :, None]).all()


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"subsampling": 0}, {"subsampling": 1}]
)
def test_jpeg_gives_pillow_s_pixels(mode, options):
    content = saved(Image.fromarray(RGB[:23, :37]).convert(mode), "JPEG", **options)
    assert (decode(content) == np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once_or_not_at_all(orientation, kind):
    exif = Image.Exif()
    exif[274] = orientation
    stored = Image.fromarray(decode(saved(Image.fromarray(RGB), kind)))
    stored.info["exif"] = exif.tobytes()
    content = saved(Image.fromarray(RGB), kind, exif=exif)
    assert np.array_equal(decode(content), ImageOps.exif_transpose(stored))
    assert np.array_equal(decode(content, exif=False), stored)


def png_header(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    size = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + size) + chunk(b"IDAT")


JPEG = saved(Image.fromarray(RGB), "JPEG", quality=95)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (JPEG[:-300], "truncated"),
        (JPEG[:-300] + b"\xff\xd9", "truncated"),
        (saved(Image.fromarray(RGB), "PNG")[:-300], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (saved(Image.fromarray(RGB).convert("CMYK"), "JPEG")[:-300] + b"\xff\xd9", "truncated"),
        (saved(Image.fromarray(GREY).convert("I"), "TIFF"), "no known range"),
        (b"<html>Not found</html>", "no format"),
        (png_header(16_000, 16_000), "250 megapixels"),
        (png_header(90_000, 90_000), "250 megapixels"),
        (png_header(16_320, 12_240), "truncated"),  # a 200-megapixel phone's size is allowed
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(content, words):
    with pytest.raises(UnreadableImage, match=words):
        decode(content)


def test_unreadable_exif_is_ignored():
    assert (decode(saved(Image.fromarray(RGB), "PNG", exif=b"Exif\0\0nonsense")) == RGB).all()


def test_a_harmless_oddity_is_read():
    scan = JPEG.index(b"\xff\xda")
    assert (decode(JPEG[:scan] + b"\0\0" + JPEG[scan:]) == decode(JPEG)).all()


@pytest.mark.parametrize(("longest", "factor"), [(2000, 1), (600, 2), (400, 1), (130, 8)])
def test_a_preview_is_the_upright_picture_shrunk(longest, factor):
    whole = Image.fromarray(RGB).resize((1001, 603), Image.Resampling.BICUBIC)
    exif = whole.getexif()
    exif[274] = 6
    preview = decode(saved(whole, "JPEG", exif=exif, quality=95), preview=longest)
    expected = np.asarray(whole.reduce(factor).rotate(-90, expand=True), float)
    assert preview.shape == expected.shape
    assert np.abs(preview - expected).mean() < 8
