import io
from contextlib import ExitStack
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from crackqa.pixels import decode, header
from crackqa.samples.image_files import UnreadableImage


def jpeg(seed, mode="RGB", orientation=1, **options):
    noise = np.random.RandomState(seed).randint(0, 256, (24, 40, 3), "uint8")
    exif, stream = Image.Exif(), io.BytesIO()
    exif.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Make: f"make {seed % 2}"})
    Image.fromarray(noise).convert(mode).save(stream, "JPEG", exif=exif, **options)
    return stream.getvalue()


def outcome(content):
    try:
        with ExitStack() as held:
            return tuple(decode.decode(content, decode.Decoding(), held))
    except UnreadableImage as problem:
        return str(problem)


def test_crops_saved_alike_share_one_parsed_header():
    assert header.plain_jpeg(jpeg(0)) is header.plain_jpeg(jpeg(2)) is not None
    assert header.plain_jpeg(jpeg(0)).origin != header.plain_jpeg(jpeg(1)).origin


@given(
    content=st.builds(
        jpeg,
        st.integers(0, 5),
        st.sampled_from(["RGB", "L", "CMYK"]),
        st.sampled_from([1, 1, 6]),
        quality=st.sampled_from([50, 90]),
        progressive=st.booleans(),
        comment=st.sampled_from([b"", b"\xff\xda\x00\x08 looks like a scan"]),
    ),
    end=st.none() | st.integers(0, 1500),
)
def test_a_shared_header_changes_no_outcome(content, end):
    with mock.patch.object(decode, "plain_jpeg", return_value=None):
        expected = outcome(content[:end])
    np.testing.assert_equal(outcome(content[:end]), expected)
