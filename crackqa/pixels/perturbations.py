"""What robustness tests do to a picture: float32 (H, W, C) from 0 to 255."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.pixels.resize import to_image
from crackqa.settings.functions import UserFunction


def _random(seed: int) -> np.random.RandomState:
    return np.random.RandomState(np.random.PCG64(seed))  # NumPy keeps both streams unchanged


def _low_contrast(picture: Array, strength: float, seed: int) -> Array:
    return np.asarray(picture + strength * (picture.mean() - picture))


def _shadow(picture: Array, strength: float, seed: int) -> Array:
    """Shade on one side of a soft, straight edge that crosses the middle of the picture."""
    down, across = (np.linspace(-0.5, 0.5, side, dtype=np.float32) for side in picture.shape[:2])
    random = _random(seed)
    angle, offset = random.uniform(0, 2 * np.pi), random.uniform(-0.2, 0.2)
    beyond = down[:, None] * np.sin(angle) + across * np.cos(angle) - offset
    shade = (beyond / 0.06 + 0.5).clip(0, 1)
    return np.asarray(picture * (1 - strength * shade)[:, :, None])


def _motion_blur(picture: Array, strength: float, seed: int) -> Array:
    """Smeared from top to bottom, the direction of travel, over `strength` of the height."""
    length = max(strength * len(picture), 1.0)
    reach = int(np.ceil((length - 1) / 2))
    weights = ((length + 1) / 2 - np.abs(np.arange(-reach, reach + 1))).clip(0, 1) / length
    padded = np.pad(picture, ((reach, reach), (0, 0), (0, 0)), mode="edge")
    shifted = (padded[i : i + len(picture)] * float(weight) for i, weight in enumerate(weights))
    return np.asarray(sum(shifted))


def _noise(picture: Array, strength: float, seed: int) -> Array:
    return np.asarray(picture + _random(seed).normal(0, 255 * strength, picture.shape))


def _jpeg(picture: Array, strength: float, seed: int) -> Array:
    saved = io.BytesIO()
    to_image(picture).save(saved, "JPEG", quality=round(strength))
    return np.asarray(Image.open(saved)).reshape(picture.shape)


@dataclass(frozen=True)
class PerturbationKind:
    """One of the built-in perturbations."""

    apply: Callable[[Array, float, int], Array]
    strength: float | None = None
    """The default; None for one that has no strength."""
    strengths: tuple[float, float] = (0.001, 1)
    is_quarter_turn: bool = False
    """It swaps the picture's sides, and so longitudinal and transverse."""


PERTURBATIONS = {
    "mirror": PerturbationKind(lambda picture, *_: picture[:, ::-1]),
    "flip": PerturbationKind(lambda picture, *_: picture[::-1]),
    "rotate180": PerturbationKind(lambda picture, *_: picture[::-1, ::-1]),
    "rotate90": PerturbationKind(lambda picture, *_: np.rot90(picture), is_quarter_turn=True),
    "darker": PerturbationKind(lambda picture, strength, _: picture * (1 - strength), 0.3),
    "brighter": PerturbationKind(
        lambda picture, strength, _: picture * (1 + strength), 0.3, (0.001, 10)
    ),
    "low_contrast": PerturbationKind(_low_contrast, 0.4),
    "shadow": PerturbationKind(_shadow, 0.4),
    "motion_blur": PerturbationKind(_motion_blur, 0.03),
    "noise": PerturbationKind(_noise, 0.02),
    "jpeg": PerturbationKind(_jpeg, 50, (1, 100)),
}


@dataclass(frozen=True)
class Perturbation:
    """A built-in kind at some strength, or the user's own function."""

    name: str
    strength: float | None = None
    function: UserFunction | None = None

    @property
    def is_quarter_turn(self) -> bool:
        return self.function is None and PERTURBATIONS[self.name].is_quarter_turn

    def __call__(self, picture: Array, seed: int) -> Array:
        """`seed` comes from the image's content, so each image always meets the same change."""
        if self.function is None:
            changed = PERTURBATIONS[self.name].apply(picture, self.strength or 0, seed)
        else:
            changed = np.asarray(self.function(picture.copy(), np.random.default_rng(seed)))
            if changed.shape != picture.shape or changed.dtype.kind not in "fiu":
                raise CrackQAError(
                    f"[robustness] {self.name}: {self.function} must return numbers in the shape "
                    f"that it was given, {picture.shape}, but returned {changed.shape}."
                )
        return changed.clip(0, 255).astype(np.float32, copy=False)
