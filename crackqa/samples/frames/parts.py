"""Frames become a set of tiles or boxes, each with its label."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from os import cpu_count

import numpy as np

from crackqa.errors import CrackQAError
from crackqa.samples.classes import DEFAULT_NAMES, Classes, require_no_crack
from crackqa.samples.dataset import UNCLEAR, Dataset, Region, Tiling, region_path
from crackqa.samples.folders import splits_among
from crackqa.samples.frames.annotations import Annotations, Frame
from crackqa.samples.frames.cutting import Cut, cut
from crackqa.samples.frames.masks import SOFT
from crackqa.samples.label_map import classes_for
from crackqa.settings.schema import Settings
from crackqa.text import listing, toml_value

_MOST_MARKED = 0.6


def parts_of_frames(
    source: str, found: Annotations, settings: Settings, stated: Sequence[str]
) -> Dataset:
    if not found.frames:
        raise CrackQAError(f"{source} holds no frames. Check the path.")
    splits = splits_among({part for frame in found.frames for part in frame.path.split("/")[:-1]})
    if "train" in splits and len(splits) > 1:
        raise CrackQAError(
            f"{source} holds the splits {listing(sorted(splits.values()))}, so training frames "
            "would be judged too. Name a YOLO .yaml, or a file or folder with the one to judge."
        )
    sound, crack = _usual_words(settings, stated)
    left_out = {word for word, own in settings.labels.items() if own == ()}
    harmless = left_out | {sound} | {w for w, own in settings.labels.items() if own == sound}
    with ThreadPoolExecutor(min(8, cpu_count() or 1)) as pool:
        cuts = list(pool.map(lambda one: cut(one, found.root, settings, harmless), found.frames))
    if found.frames[0].boxes is None:
        cuts = _with_words(source, found.frames, cuts, settings, sound, crack)
    judged: list[tuple[int, Region, list[str]]] = []
    unjudged: dict[int, list[Region]] = defaultdict(list)
    reasons: Counter[str] = Counter()
    for frame, one in enumerate(cuts):
        for place, region in enumerate(one.regions):
            words = _words(one, place, settings, harmless, left_out) or [sound]
            if words[0] is UNCLEAR or words[0] in left_out:
                unjudged[frame].append(region)
                reasons[words[0]] += 1
            else:
                judged.append((frame, region, words))
    if not judged:
        raise CrackQAError(f"{source} has no box or tile to judge. Check its labels and [labels].")
    classes, index = classes_for(
        {w for *_, words in judged for w in words}, settings, source, stated
    )
    kinds = np.zeros((len(judged), len(classes)), bool)
    for row, (*_, words) in enumerate(judged):
        kinds[row, [index[word] for word in words]] = True
    frames, regions, every = zip(*judged, strict=True)
    names = [frame.path for frame in found.frames]
    if table := found.manifest:
        rows, lines = [table.rows[n] for n in frames], [table.lines[n] for n in frames]
        table = replace(table, rows=rows, lines=lines)
    return Dataset(
        source,
        found.root,
        [region_path(names[frame], region) for frame, region, _ in judged],
        np.array([index[words[0]] for words in every], np.int64),
        classes,
        table,
        found.ignored,
        settings.labels,
        dict(reasons),
        Tiling(names, np.array(frames), list(regions), kinds, dict(unjudged)),
    )


def _words(
    one: Cut, place: int, settings: Settings, harmless: set[str], left_out: set[str]
) -> list[str]:
    """A region's kinds, the largest first; or why it is not judged; or nothing, if it is sound."""
    cover = {word: share for word, shares in one.cover.items() if (share := shares[place])}
    touching = sorted(cover, key=lambda word: (-cover[word], word))
    if settings.tiles is None:
        return [word for word in touching if word not in left_out] or touching
    kinds, least = [word for word in touching if word not in harmless], settings.tiles.min_cover
    if kinds and one.damaged[place] >= least:
        return kinds[:1] + [word for word in kinds[1:] if cover[word] >= least]
    return [UNCLEAR] if kinds else [word for word in touching if word in left_out]


def _usual_words(settings: Settings, stated: Sequence[str]) -> tuple[str, str]:
    """Those for a tile with no mark, and for what a plain mask marks."""
    named = [
        w for own in settings.labels.values() for w in ([own] if isinstance(own, str) else own)
    ]
    in_chinese = not set(named).isdisjoint(DEFAULT_NAMES["zh"])
    known = settings.classes or tuple(stated) or (DEFAULT_NAMES["zh"] if in_chinese else ())
    sound = settings.no_crack or "no_crack"
    if known and settings.tiles and not settings.labels.keys() & {sound} and not stated:
        sound = known[require_no_crack(Classes(known, known), settings, "[tiles]")]
    elif (index := Classes(known, known).find(sound)) is not None:
        sound = known[index]
    merged = [w for w, own in settings.labels.items() if own and not isinstance(own, str)]
    others = merged or [name for name in known if name != sound]
    return sound, others[0] if len(others) == 1 and "crack" not in settings.labels else "crack"


def _with_words(
    source: str, frames: list[Frame], cuts: list[Cut], settings: Settings, sound: str, crack: str
) -> list[Cut]:
    """The values in masks become words. One value alone needs no entry under [labels]."""
    if np.mean([one.damaged.mean() for one in cuts]) > _MOST_MARKED:
        raise CrackQAError(
            f"The masks of {source} mark most of each frame. Sound pavement must be 0, or black: "
            "invert them."
        )
    values = sorted({value for one in cuts for value in one.cover})
    unknown = [value for value in values if value not in settings.labels]
    if not values:
        raise CrackQAError(
            f"The masks of {source} are all black. Cracks must be of another colour."
        )
    if unknown and len(values) > 1 and not (SOFT in values and unknown == values):
        lines = "\n".join(f'{toml_value(value)} = "..."' for value in unknown[:12])
        raise CrackQAError(
            f"The masks of {source} have the values {listing(values)}. Say which class each "
            f"marks, or [] to leave its tiles out:\n\n[labels]\n{lines}"
        )
    named = []
    for frame, one in zip(frames, cuts, strict=True):
        is_sound = frame.word and settings.labels.get(frame.word, frame.word) == sound
        if not (frame.origin or is_sound):
            raise CrackQAError(
                f'{source}: {frame.path} has no mask. Add it, or label it "{sound}".'
            )
        kind = None if is_sound or (frame.word or "").isdecimal() else frame.word
        if kind and not one.cover:
            raise CrackQAError(
                f'{source}: {frame.path} is labelled "{kind}", but its mask is all black. Mend one.'
            )
        named.append(one._replace(cover={kind or crack: one.damaged}) if unknown else one)
    return named
