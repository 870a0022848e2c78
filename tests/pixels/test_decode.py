import io
import struct
import zlib
from contextlib import ExitStack

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from crackqa import CrackQAError, evaluate
from crackqa.pixels import decode as decoder
from crackqa.samples.image_files import UnreadableImage

import kit

RGB = np.random.RandomState(0).randint(0, 256, (24, 40, 3), "uint8")
GREY = RGB[:, :, 0]


def decode(content, preview=decoder.MAX_PIXELS, **how):
    with ExitStack() as held:
        return decoder.decode(content, decoder.Decoding(**how), held, preview=preview).pixels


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
        (png_header(2_000_000, 8), "limit for a side"),
        (png_header(16_320, 12_240), "truncated"),  # a 200-megapixel phone's size is allowed
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(content, words):
    with pytest.raises(UnreadableImage, match=words):
        decode(content)


def test_unreadable_exif_is_ignored():
    assert (decode(saved(Image.fromarray(RGB), "PNG", exif=b"Exif\0\0nonsense")) == RGB).all()


def photo(seed, **options):
    grain = np.random.RandomState(seed).randint(90, 140, (160, 160, 3), "uint8")
    return saved(Image.fromarray(grain), "JPEG", quality=90, **options)


def before(marker, extra):
    return lambda jpeg: extra.join([jpeg[: jpeg.rindex(marker)], jpeg[jpeg.rindex(marker) :]])


ODDITIES = {
    "none": lambda jpeg: jpeg,
    "between segments": before(b"\xff\xdb", b"\0\x17"),
    "zeros before the end": before(b"\xff\xd9", bytes(40)),
    "a zero before the end": before(b"\xff\xd9", bytes(1)),
    "spaces before the end": before(b"\xff\xd9", b" " * 40),
    "fill before the end": before(b"\xff\xd9", b"\xff" * 40),
    "after the end": lambda jpeg: jpeg + b"\xff\xd8 a thumbnail",
    "JFIF 2": lambda jpeg: jpeg.replace(b"JFIF\0\1", b"JFIF\0\2"),
}
FORMS = [{}, {"progressive": True}, {"restart_marker_rows": 1}]


@pytest.mark.parametrize("options", FORMS, ids=str)
@pytest.mark.parametrize("oddity", ODDITIES)
def test_an_oddity_is_read_and_hides_no_damage(oddity, options):
    for seed in range(20):
        whole = photo(seed, **options)
        assert (decode(ODDITIES[oddity](whole)) == decode(whole)).all()
        start = len(whole) // 3  # in a progressive file's last bits, libjpeg may see no fault
        for damaged in (
            whole[:start] + bytes(512) + whole[start + 512 :],
            whole[:-514] + bytes(512) + whole[-2:],
            whole[:-900] + whole[-2:],
        ):
            with pytest.raises(UnreadableImage, match="damaged"):
                decode(ODDITIES[oddity](damaged))


def test_padding_before_a_restart_marker_is_read():
    whole = photo(0, restart_marker_rows=1)
    assert (decode(before(b"\xff\xd3", bytes(30))(whole)) == decode(whole)).all()


def test_a_png_with_lost_pixels_is_refused_whatever_pillow_is_told(monkeypatch):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    whole = saved(Image.fromarray(RGB), "PNG")
    for damaged in (whole[:-300], whole[:500] + bytes(50) + whole[550:]):
        with pytest.raises(UnreadableImage, match="damaged"):
            decode(damaged)


def tiff(*pages):
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        for pixels, options in pages:
            writer.write(pixels, **options)
    return stream.getvalue()


def test_a_declared_depth_is_used():
    values = GREY.astype("uint16") << 4
    packed = np.packbits(np.unpackbits(values.astype(">u2").view("uint8")).reshape(-1, 16)[:, 4:])
    stream = io.BytesIO(tiff((values, {})))
    with tifffile.TiffFile(stream) as opened:
        opened.pages[0].tags["BitsPerSample"].overwrite(12)
        stream.seek(opened.pages[0].dataoffsets[0])
    stream.write(packed.tobytes())
    for content in (stream.getvalue(), b"P5 40 24 4080 " + values.astype(">u2").tobytes()):
        assert (decode(content) == decode(content, bits=10)).all()
        assert (decode(content) == GREY[:, :, None]).all()


@pytest.mark.parametrize("flag", [0, 1])
def test_a_thumbnail_page_is_not_the_picture(flag):
    assert np.array_equal(decode(tiff((RGB[::4, ::4], {"subfiletype": flag}), (RGB, {}))), RGB)


@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize("kind", [".png", ".tif"])
@pytest.mark.parametrize("pixels", [RGB, GREY[:, :, None]], ids=["colour", "grey"])
def test_fewer_bits_in_a_16_bit_file(pixels, kind, bits):
    content = cv2.imencode(kind, pixels[:, :, ::-1].astype("uint16") << (bits - 8))[1].tobytes()
    assert (decode(content, bits=bits) == pixels).all()
    if bits == 12:
        with pytest.raises(UnreadableImage, match="12 bits, more than bits = 10"):
            decode(content, bits=10)


def test_a_set_that_never_uses_the_high_bits_is_asked_about(checkpoint, weak, tmp_path):
    for path in kit.relative_paths(weak):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        values = cv2.imread(weak / path).astype("uint16") << 4
        values[0, 0] = 65535  # a hot pixel
        cv2.imwrite(tmp_path / path, values)
    with pytest.raises(CrackQAError, match=r"\[preprocess\]\nbits = 12"):
        evaluate(checkpoint, tmp_path)
    with pytest.raises(CrackQAError, match="bits = 12"):
        evaluate(checkpoint, weak, train=tmp_path)
    matrix = evaluate(checkpoint, tmp_path, preprocess={"bits": 12}).matrix
    assert (matrix.counts == kit.with_mistakes(2, 0, 3)).all()


def test_a_stack_of_training_frames_cannot_be_searched(good, tmp_path):
    (tmp_path / "stack.tif").write_bytes(tiff((RGB, {}), (RGB[::-1], {})))
    with pytest.raises(CrackQAError, match="several frames"):
        evaluate(kit.nearest_colour, good, train=tmp_path)


@pytest.mark.parametrize(("longest", "factor"), [(2000, 1), (600, 2), (400, 1), (130, 8)])
def test_a_preview_is_the_upright_picture_shrunk(longest, factor):
    whole = Image.fromarray(RGB).resize((1001, 603), Image.Resampling.BICUBIC)
    exif = whole.getexif()
    exif[274] = 6
    preview = decode(saved(whole, "JPEG", exif=exif, quality=95), preview=longest)
    expected = np.asarray(whole.reduce(factor).rotate(-90, expand=True), float)
    assert preview.shape == expected.shape
    assert np.abs(preview - expected).mean() < 8
