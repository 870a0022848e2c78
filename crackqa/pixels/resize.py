"""Every `resize` value: uint8 (H, W, C) to float32 (height, width, C), still from 0 to 255."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from crackqa.arrays import Array
from crackqa.errors import import_extra
from crackqa.pixels import separable

Size = tuple[int, int]
_PIXELS_A_BAND = 4_000_000


def to_8_bit_values(pixels: Array) -> Array:
    return pixels if pixels.dtype == np.uint8 else np.rint(pixels).clip(0, 255).astype(np.uint8)


def to_image(pixels: Array) -> Image.Image:
    """(H, W, 1 or 3), from 0 to 255, as a Pillow image."""
    pixels = to_8_bit_values(pixels)
    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)


def _skimage_014(pixels: Array, size: Size) -> Array:
    resized = separable.resize(separable.linear_on_black, pixels, size)
    enlarged = pixels.shape[0] < size[0] or pixels.shape[1] < size[1]
    # Only enlarging blends the edges with black, which the library then clips away in part.
    return resized.clip(pixels.min(), pixels.max()) if enlarged else resized


def in_bands(step: Callable[[Image.Image], Image.Image], pixels: Array) -> Array:
    """Apply a step that treats each row alone, without Pillow's copy of a whole huge picture."""
    rows = max(1, _PIXELS_A_BAND // pixels.shape[1])
    bands = (to_image(pixels[top : top + rows]) for top in range(0, len(pixels), rows))
    return np.atleast_3d(np.concatenate([np.asarray(step(band)) for band in bands]))


def _pillow(method: Image.Resampling, pixels: Array, size: Size) -> Array:
    if pixels.shape[0] * pixels.shape[1] > 4 * _PIXELS_A_BAND:  # Pillow too goes across first
        pixels = in_bands(lambda band: band.resize((size[1], band.height), method), pixels)
    return np.asarray(to_image(pixels).resize(size[::-1], method), np.float32).reshape(*size, -1)


def _opencv(method: str, pixels: Array, size: Size) -> Array:
    cv2 = import_extra("cv2", "opencv", "An OpenCV resize")
    resized = cv2.resize(pixels, size[::-1], interpolation=getattr(cv2, method))
    return np.asarray(resized, np.float32).reshape(*size, -1)


# True marks the common ones, under which an assumed resize is confirmed; the first is the default.
# None of those needs an extra, so no verdict depends on what is installed. `tf-bilinear` stands
# for `opencv-linear` and `skimage-0.14` too: when shrinking, they differ only by rounding.
_ALL: dict[str, tuple[Callable[[Array, Size], Array], bool]] = {
    "skimage": (partial(separable.resize, separable.smoothed_linear), True),
    "skimage-0.14": (_skimage_014, False),
    "pillow-bilinear": (partial(_pillow, Image.Resampling.BILINEAR), True),
    "pillow-bicubic": (partial(_pillow, Image.Resampling.BICUBIC), True),
    "pillow-nearest": (partial(_pillow, Image.Resampling.NEAREST), True),
    "pillow-lanczos": (partial(_pillow, Image.Resampling.LANCZOS), False),
    "opencv-linear": (partial(_opencv, "INTER_LINEAR"), False),
    "opencv-area": (partial(_opencv, "INTER_AREA"), False),
    "tf-bilinear": (partial(separable.resize, separable.linear_in_float32), True),
}
WITH_FAST_DCT = {"tf-bilinear"}
"""Their pipeline also decodes a JPEG its own way."""
RESIZES = {name: resize for name, (resize, _) in _ALL.items()}
COMMON_RESIZES = [name for name, (_, is_common) in _ALL.items() if is_common]
