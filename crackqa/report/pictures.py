"""The pictures that the page embeds, as many as a budget of bytes allows."""

import base64
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from crackqa.arrays import Array
from crackqa.pixels.decode import Decoding, pixels_of
from crackqa.pixels.resize import to_image
from crackqa.samples.image_files import UnreadableImage
from crackqa.scoring.reader import View
from crackqa.scoring.stream import prefetch_map

LARGE, SMALL = 1024, 400
_MARKUP_BYTES = 1200

Item = TypeVar("Item")


@dataclass(frozen=True)
class Card:
    """A thumbnail that enlarges."""

    name: str
    caption: str
    picture: str
    given: str | None = None
    """What the model was given."""

    @property
    def size(self) -> int:
        return len(self.picture) + len(self.given or "") + 4 * len(self.name) + _MARKUP_BYTES


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def embed(pixels: Array, longest: int) -> str:
    step = max(1, max(pixels.shape) // (4 * longest))  # spares copying all of a huge picture
    image = to_image(pixels[::step, ::step])
    if (factor := -(-max(image.size) // longest)) > 1:
        image = image.reduce(factor)
    saved = io.BytesIO()
    image.save(saved, "JPEG", quality=85 if max(image.size) <= 256 else 65)
    return data_uri(saved.getvalue(), "jpeg")


def preview(file: str, decoding: Decoding, longest: int) -> str:
    with pixels_of(file, decoding, preview=longest) as pixels:
        return embed(pixels, longest)


def as_given(pixels: Array, view: View, sha256: str) -> str | None:
    """The picture just before scaling, or a user's function's result stretched to 0..255."""
    picture = view.perturbed(view.resized(pixels), sha256)
    if view.pipeline.function is not None:
        picture = np.atleast_3d(view.pipeline.numbers(picture))
        if picture.ndim == 3 and len(picture) in (1, 3):
            picture = picture.transpose(1, 2, 0)
        if picture.ndim != 3 or picture.shape[2] not in (1, 3):
            return None
        picture = (picture - picture.min()) * (255 / (np.ptp(picture) or 1))
    return embed(picture, SMALL)


def within(
    budget: int, make: Callable[[Item], list[Card]], items: Iterable[Item]
) -> dict[Item, list[Card]]:
    """The cards of the first items, until the budget is spent."""

    def attempt(item: Item) -> tuple[Item, list[Card]]:
        try:
            return item, make(item)
        except UnreadableImage:  # gone since it was scored; the page says how many it shows
            return item, []

    made = {}
    with closing(prefetch_map(attempt, items)) as results:
        for item, cards in results:
            budget -= sum(card.size for card in cards)
            if budget < 0:
                break
            if cards:
                made[item] = cards
    return made


def spent(made: Mapping[Item, list[Card]]) -> int:
    return sum(card.size for cards in made.values() for card in cards)


def in_turn(queues: Iterable[list[Item]]) -> Iterator[Item]:
    """The first of each, then the second of each, so that every queue gets a share."""
    waiting, place = list(queues), 0
    while waiting := [queue for queue in waiting if place < len(queue)]:
        yield from (queue[place] for queue in waiting)
        place += 1
