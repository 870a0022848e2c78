"""The geometry of the five crack patterns, as paths of (row, column) points."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.spatial import Voronoi

Floats = NDArray[np.float64]

POINT_SPACING = 0.6  # pixels; under one, so that a drawn path has no holes


class Crack(NamedTuple):
    """A dense path, and its width relative to the picture's main cracks."""

    points: Floats
    width: float


def wobble(rng: RandomState, count: int, knots: int) -> Floats:
    """Return `count` values that zigzag through `knots` standard normal ones."""
    positions = np.arange(count) * ((knots - 1) / (count - 1))
    return np.asarray(np.interp(positions, np.arange(knots), rng.standard_normal(knots)))


def _meander(rng: RandomState, start: Floats, end: Floats, roughness: float) -> Floats:
    """Join two points by a path that has both long bends and stone-sized kinks."""
    span = end - start
    length = max(math.hypot(*span), 1.0)
    count = int(length / POINT_SPACING) + 2
    progress = np.arange(count) / (count - 1)
    offset = np.zeros(count)
    for wavelength, amplitude in ((36, 3.0), (10, 1.3), (3, 0.6)):
        if length >= wavelength:
            offset += roughness * amplitude * wobble(rng, count, int(length / wavelength) + 2)
    offset -= offset[0] + progress * (offset[-1] - offset[0])  # pinned ends keep junctions closed
    sideways = np.array([-span[1], span[0]]) / length
    return np.asarray(start + progress[:, None] * span + offset[:, None] * sideways)


def _spurs(rng: RandomState, path: Floats, count: int) -> list[Crack]:
    """Return short hairlines that fork from a path at a shallow angle."""
    heading = np.arctan2(*(path[-1] - path[0]))
    spurs = []
    for _ in range(count):
        root = path[rng.randint(len(path))]
        angle = heading + rng.choice([-1, 1]) * rng.uniform(0.3, 0.9) + np.pi * rng.randint(2)
        tip = root + rng.uniform(7, 24) * np.array([np.sin(angle), np.cos(angle)])
        spurs.append(Crack(_meander(rng, root, tip, 1.0), rng.uniform(0.4, 0.7)))
    return spurs


def _transposed(cracks: list[Crack]) -> list[Crack]:
    return [Crack(crack.points[:, ::-1], crack.width) for crack in cracks]


def _top_to_bottom(
    rng: RandomState, size: int, column: float, lean: float, roughness: float
) -> Floats:
    start, end = np.array([-3.0, column - lean]), np.array([size + 3.0, column + lean])
    return _meander(rng, start, end, roughness)


def longitudinal(rng: RandomState, size: int) -> list[Crack]:
    """One crack from top to bottom, sometimes with a shorter one beside it."""
    column, lean = size * rng.uniform(0.22, 0.78), size * rng.uniform(-0.14, 0.14)
    main = _top_to_bottom(rng, size, column, lean, rng.uniform(0.7, 1.5))
    cracks = [Crack(main, 1.0), *_spurs(rng, main, rng.randint(4))]
    if rng.rand() < 0.2:
        gap = rng.choice([-1, 1]) * size * rng.uniform(0.08, 0.2)
        beside = _top_to_bottom(rng, size, column + gap, lean, 1.0)
        first = rng.randint(len(beside) // 2)
        cracks.append(Crack(beside[first : first + len(beside) // 2], 0.7))
    return cracks


def transverse(rng: RandomState, size: int) -> list[Crack]:
    """A longitudinal pattern laid from left to right."""
    return _transposed(longitudinal(rng, size))


def _block_edges(rng: RandomState, size: int) -> Floats:
    """Return two or three well separated positions across the picture."""
    fractions = np.array([0.26, 0.74] if rng.rand() < 0.75 else [0.13, 0.5, 0.87])
    return np.asarray(size * (fractions + rng.uniform(-0.08, 0.08, len(fractions))))


def block(rng: RandomState, size: int) -> list[Crack]:
    """Long cracks joined by cross cracks into large, roughly rectangular slabs."""
    lean = size * rng.uniform(-0.05, 0.05)
    rails = [_top_to_bottom(rng, size, edge, lean, 0.6) for edge in _block_edges(rng, size)]
    cracks = [Crack(rail, rng.uniform(0.8, 1.1)) for rail in rails]
    for row in _block_edges(rng, size):
        stagger = size * rng.uniform(0.01, 0.05)
        start = np.array([row + lean, -3.0])
        for rail in [*rails, None]:
            if rail is None:
                end = np.array([start[0] + rng.normal(0, 2), size + 3.0])
            else:
                end = rail[np.abs(rail[:, 0] - start[0] - rng.normal(0, 2)).argmin()]
            cracks.append(Crack(_meander(rng, start, end, 0.7), rng.uniform(0.7, 1.1)))
            if rail is not None:  # the next slab cracks at a slightly different height
                start = rail[np.abs(rail[:, 0] - row - rng.normal(0, stagger)).argmin()]
    return _transposed(cracks) if rng.rand() < 0.5 else cracks


def alligator(rng: RandomState, size: int) -> list[Crack]:
    """A mesh of small polygons, with some of its edges not yet open."""
    cell = size * rng.uniform(0.16, 0.23)
    rows, columns = (
        np.arange(-1.5 * step, size + 2 * step, step) for step in cell * rng.uniform(0.85, 1.2, 2)
    )
    centres = np.stack(np.meshgrid(rows, columns), axis=-1).reshape(-1, 2)
    mesh = Voronoi(centres + cell * rng.uniform(-0.5, 0.5, centres.shape))
    ridges = np.array(mesh.ridge_vertices)
    ends = mesh.vertices[ridges[(ridges >= 0).all(axis=1)]]  # -1 marks an endless ridge
    reach = np.abs(ends - size / 2).max(axis=2)
    in_view = (reach.min(axis=1) < size / 2) & (reach.max(axis=1) < size)
    # Qhull's ordering may change between versions; sorting keeps the random draws aligned.
    edges = sorted(sorted(edge) for edge in ends[in_view].round(3).tolist())
    closed_share = rng.uniform(0.03, 0.2)
    return [
        Crack(_meander(rng, np.array(start), np.array(end), 1.0), rng.uniform(0.55, 1.0))
        for start, end in edges
        if rng.rand() > closed_share
    ]


def no_crack(rng: RandomState, size: int) -> list[Crack]:
    """Sound pavement."""
    return []


# The position in this tuple is the class label.
PATTERNS: tuple[Callable[[RandomState, int], list[Crack]], ...] = (
    longitudinal,
    transverse,
    block,
    alligator,
    no_crack,
)
