"""Two pictures of one place, the second laid out as the first, with their overlap outlined."""

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageOps

from crackqa.arrays import Array
from crackqa.pixels.resize import to_image

_SIDE = 200
_OUTLINE, _BEYOND = (255, 176, 0), (238, 241, 244)


def pixels_needed(transform: Array) -> int:
    """Along the second picture, for its part that overlaps to be sharp."""
    covered = abs(np.linalg.det(transform) / transform[2, 2] ** 3) ** 0.5
    return round(2 * _SIDE / min(max(covered, 0.02), 1))


def aligned(first: Array, second: Array, transform: Array) -> tuple[Array, Array]:
    """`transform` is 3x3, from the unit square of the first to that of the second."""
    size = [max(1, _SIDE * side // max(first.shape[:2])) for side in first.shape[1::-1]]
    own, other = to_image(first).resize((size[0], size[1])), to_image(second)
    other.thumbnail((pixels_needed(transform),) * 2)
    matrix = np.diag([*other.size, 1]) @ transform @ np.diag([1 / own.width, 1 / own.height, 1])
    how = Image.Transform.PERSPECTIVE, (matrix / matrix[2, 2]).ravel()[:8].tolist()
    laid = other.transform(own.size, *how, Image.Resampling.BILINEAR, fillcolor=_BEYOND)
    inside = ImageOps.expand(Image.new("L", other.size, 255).transform(own.size, *how), 2)
    edge = ImageOps.crop(ImageChops.subtract(inside, inside.filter(ImageFilter.MinFilter(5))), 2)
    for image in (own, laid):
        image.paste(_OUTLINE, mask=edge)
    return np.asarray(own), np.asarray(laid)
