"""Chinese and Japanese text on machines that have no font for it."""

import base64
import io
import re

_CJK = re.compile("[\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef]")


def bundled_font() -> str | None:
    """The one that the `cjk` extra brings."""
    try:
        from noto_cjk_sans_jp_regular import FONT_PATH
    except ImportError:
        return None
    return str(FONT_PATH)


def font_face(page: str) -> str:
    """CSS that embeds just the CJK characters that the page uses, if it uses any."""
    characters = "".join(sorted(set(_CJK.findall(page))))
    if not characters or (file := bundled_font()) is None:
        return ""
    from fontTools import subset, ttLib

    font, saved = ttLib.TTFont(file, lazy=True, recalcBBoxes=False), io.BytesIO()
    options = subset.Options(layout_features=[], hinting=False, desubroutinize=True)
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "BASE", "VORG", "vhea", "vmtx"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=characters)
    subsetter.subset(font)
    font.save(saved)
    source = base64.b64encode(saved.getvalue()).decode()
    return f'@font-face{{font-family:"crackqa cjk";src:url(data:font/otf;base64,{source})}}'
