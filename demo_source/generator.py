"""Seeded synthetic road pictures. `python -m demo_source.generator` rewrites the demo set."""

from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.random import RandomState  # its stream is frozen across NumPy versions
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import distance_transform_edt
from skimage import filters

from crackqa.demo import DEMO_CONFIG
from demo_source.patterns import PATTERNS, Crack, Floats, wobble

IMAGES_FOLDER = DEMO_CONFIG.with_name("images")
CLASS_COUNT = len(PATTERNS)
SET_SEEDS = range(100)
JPEG_QUALITY = 75
MIN_SIZE = 32
FAINT_SHARE = 0.07


def pavement(label: int, seed: int, size: int = 128) -> NDArray[np.uint8]:
    """Return a square RGB picture of asphalt seen from above.

    Labels: 0 longitudinal, 1 transverse, 2 block, 3 alligator, 4 no crack.
    """
    if label not in range(CLASS_COUNT):
        raise ValueError(f"label must be 0 to {CLASS_COUNT - 1}, not {label!r}")
    if size < MIN_SIZE:
        raise ValueError(f"size must be at least {MIN_SIZE} pixels, not {size}")
    rng = RandomState([seed, label])  # with the label, so that classes share no background
    surface = _asphalt(rng, size)
    if rng.rand() < 0.22:
        surface = _with_lane_paint(rng, surface)
    shade = _stains(rng, size) * _lighting(rng, size)
    shade *= _crack_shade(rng, size, PATTERNS[label](rng, size))
    picture = 255 * surface * shade[..., None] + rng.normal(0, 1.5, (size, size, 1))
    return np.asarray(picture.round().clip(0, 255), dtype=np.uint8)


def save_jpeg(picture: NDArray[np.uint8], target: Path | BinaryIO) -> None:
    """Encode a picture the way the demo set is encoded."""
    Image.fromarray(picture).save(target, "JPEG", quality=JPEG_QUALITY, optimize=True)


def write_set(folder: Path, per_class: int = 100, first_seed: int = SET_SEEDS.start) -> None:
    """Write `folder/<label>/<label>_<seed>.jpg` for `per_class` consecutive seeds a class."""
    for label in range(CLASS_COUNT):
        class_folder = folder / str(label)
        class_folder.mkdir(parents=True, exist_ok=True)
        for seed in range(first_seed, first_seed + per_class):
            save_jpeg(pavement(label, seed), class_folder / f"{label}_{seed:03d}.jpg")


def _blur(field: Floats, sigma: float) -> Floats:
    return np.asarray(filters.gaussian(field, sigma=sigma, mode="reflect", truncate=3))


@lru_cache(maxsize=64)
def _smoothing_basis(size: int, scale: float) -> Floats:
    """Return a matrix that spreads coarse samples over `size` pixels and keeps their variance."""
    centres = np.arange(-2 * scale, size + 2 * scale, scale)
    basis = np.exp(-(((np.arange(size)[:, None] - centres) / scale) ** 2))
    return np.asarray(basis / np.linalg.norm(basis, axis=1, keepdims=True))


def _noise(rng: RandomState, size: int, scale: float) -> Floats:
    """Return unit-variance noise with features about `scale` pixels in radius."""
    basis = _smoothing_basis(size, scale)  # far cheaper than a wide blur of every pixel
    return np.asarray(basis @ rng.standard_normal((basis.shape[1],) * 2) @ basis.T)


def _ramp(field: Floats, low: float, high: float) -> Floats:
    return np.asarray(np.clip((field - low) / (high - low), 0, 1))


def _along(size: int, angle: float) -> Floats:
    """Return each pixel's signed distance from the centre in one direction."""
    axis = np.arange(size) - size / 2
    return np.asarray(axis[:, None] * np.sin(angle) + axis * np.cos(angle))


def _asphalt(rng: RandomState, size: int) -> Floats:
    """Return RGB binder with sand, pale stones and dark voids, lit from one side."""
    sand = _noise(rng, size, 0.8)
    grit = _ramp(_noise(rng, size, 1.1), 0.7, 1.7)
    stone_field = _noise(rng, size, float(rng.choice([1.3, 1.6, 2.0]))) + 0.25 * sand
    stones = _ramp(stone_field, 1.2, 1.6)
    voids = _ramp(-stone_field - 0.5 * sand, 1.7, 2.8)
    stone_tone = rng.uniform(0.08, 0.3) + 0.12 * _noise(rng, size, 3)
    down, across = np.gradient(stones + 0.5 * grit)
    sun = rng.uniform(0, 2 * np.pi)
    relief = down * np.sin(sun) + across * np.cos(sun)
    grain = 0.06 * sand + 0.13 * grit + stone_tone * stones - 0.3 * voids + 0.16 * relief
    grain *= rng.uniform(0.55, 1.15) * (1 + 0.15 * _noise(rng, size, 20))
    mottle = 0.018 * _noise(rng, size, 4) + 0.022 * _noise(rng, size, 11)
    grey = rng.uniform(0.33, 0.6) * (1 + grain + mottle)
    warmth = rng.uniform(-0.025, 0.04) + 0.025 * stones * _noise(rng, size, 3)
    return np.stack([grey * (1 + warmth), grey, grey * (1 - 1.2 * warmth)], axis=-1)


def _with_lane_paint(rng: RandomState, surface: Floats) -> Floats:
    """Add a worn white or yellow stripe: mostly along the road, sometimes across it."""
    size = len(surface)
    angle = rng.normal(0, 0.05) + (np.pi / 2 if rng.rand() < 0.25 else 0)
    distance = np.abs(_along(size, angle) - size * rng.uniform(-0.45, 0.45))
    flaking = _noise(rng, size, 1.3)
    stripe = _ramp(size * rng.uniform(0.04, 0.08) - distance + 0.5 * flaking, 0, 1.2)
    intact = _ramp(0.7 * flaking + 0.7 * _noise(rng, size, 8) + rng.uniform(0.4, 1.8), -0.6, 0.8)
    cover = (rng.uniform(0.45, 0.85) * stripe * intact)[..., None]
    colour = np.array([0.86, 0.86, 0.83] if rng.rand() < 0.7 else [0.84, 0.7, 0.3])
    paint = colour * (0.6 + 0.4 * surface / surface.mean())  # the grain shows through
    return np.asarray(surface * (1 - cover) + paint * cover)


def _stains(rng: RandomState, size: int) -> Floats:
    """Return the shade of up to three ragged oil or damp patches."""
    shade = np.ones((size, size))
    rows, columns = np.ogrid[:size, :size]
    ragged = 0.2 * _noise(rng, size, 8) + 0.1 * _noise(rng, size, 3)
    for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
        row, column = rng.uniform(0, size, 2)
        height, width = size * rng.uniform(0.04, 0.2) * rng.uniform(0.7, 1.4, 2)
        distance = np.hypot((rows - row) / height, (columns - column) / width) + ragged
        shade *= 1 - rng.uniform(0.1, 0.33) * _ramp(1.2 - distance, 0, rng.uniform(0.4, 1.0))
    return shade


def _lighting(rng: RandomState, size: int) -> Floats:
    """Return a slope of light, broad blotches and a lens's darker corners."""
    slope = rng.uniform(0, 0.28) * _along(size, rng.uniform(0, 2 * np.pi)) / size
    corners = rng.uniform(0, 0.25) * (_along(size, 0) ** 2 + _along(size, np.pi / 2) ** 2) / size**2
    return np.asarray(1 + slope - corners + 0.035 * _noise(rng, size, 40))


def _crack_shade(rng: RandomState, size: int, cracks: list[Crack]) -> Floats:
    """Return the share of light left by the cracks: 1 on sound pavement."""
    if not cracks:
        return np.ones((size, size))
    faint = rng.rand() < FAINT_SHARE
    half_width = rng.uniform(0.5, 0.9) if faint else rng.uniform(0.65, 1.5)
    depth = rng.uniform(0.2, 0.38) if faint else rng.uniform(0.45, 0.85)
    points = np.concatenate([crack.points for crack in cracks])
    radii = half_width * np.concatenate([np.full(len(c.points), c.width) for c in cracks])
    radii *= np.exp(0.3 * wobble(rng, len(radii), len(radii) // 14 + 2))
    distance, nearest = _distance_to(points, size)
    chipped = 0.28 * _noise(rng, size, 1.3)
    opening = _ramp(radii[nearest] - distance + chipped, -0.6, 0.6)
    unfilled = np.clip(0.9 + 0.16 * _noise(rng, size, 8), 0.3, 1.1)  # dust fills some stretches
    damp_edge = rng.uniform(0.1, 0.45) * _blur(opening, 2.5)
    return np.asarray((1 - depth * unfilled * opening) * (1 - depth * damp_edge))


def _distance_to(points: Floats, size: int) -> tuple[Floats, NDArray[np.intp]]:
    """Return each pixel's distance to its nearest point, and that point's index."""
    pixels = points.round().astype(np.intp)
    inside = np.flatnonzero(((pixels >= 0) & (pixels < size)).all(axis=1))
    owner = np.full((size, size), -1, dtype=np.intp)
    owner[pixels[inside, 0], pixels[inside, 1]] = inside
    nearest = owner[
        tuple(distance_transform_edt(owner < 0, return_distances=False, return_indices=True))
    ]
    rows, columns = np.ogrid[:size, :size]
    # Measuring to the unrounded point avoids a staircase along the crack.
    return np.hypot(rows - points[nearest, 0], columns - points[nearest, 1]), nearest


if __name__ == "__main__":
    write_set(IMAGES_FOLDER, len(SET_SEEDS), SET_SEEDS.start)
