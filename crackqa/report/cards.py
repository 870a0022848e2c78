"""Pictures as the page embeds them."""

import base64
import io
from dataclasses import dataclass

from crackqa.arrays import Array
from crackqa.pixels.resize import to_image

_MARKUP_BYTES = 900


@dataclass(frozen=True)
class Card:
    """A thumbnail that enlarges, perhaps beside what the model was given."""

    name: str
    caption: str
    picture: str
    given: str | None = None
    label: str | None = None
    """With `sha256`, for a validation image, which a reviewer may correct."""
    sha256: str | None = None
    marks: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.picture) + len(self.given or "") + 4 * len(self.name) + _MARKUP_BYTES


@dataclass(frozen=True)
class Group:
    """The mistakes of one cell of the matrix."""

    true: int
    predicted: int
    count: int
    cards: list[Card]

    @property
    def anchor(self) -> str:
        return f"cell-{self.true}-{self.predicted}"


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def embedded(pixels: Array, longest: int) -> str:
    step = max(1, max(pixels.shape) // (4 * longest))  # spares copying all of a huge picture
    image = to_image(pixels[::step, ::step])
    if (factor := -(-max(image.size) // longest)) > 1:
        image = image.reduce(factor)
    saved = io.BytesIO()
    image.save(saved, "JPEG", quality=85 if max(image.size) <= 256 else 65)
    return data_uri(saved.getvalue(), "jpeg")
