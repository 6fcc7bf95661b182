"""Fonts for the scripts that Matplotlib's own font lacks."""

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

# What Linux, macOS and Windows install for Chinese, Japanese, Korean, Thai and the Indian scripts.
_FALLBACKS = (
    *(
        "Noto Sans CJK JP",
        "Noto Sans CJK SC",
        "WenQuanYi Micro Hei",
        "Noto Sans Thai",
        "Noto Sans Devanagari",
    ),
    *("Arial Unicode MS", "Hiragino Sans", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI"),
)


def cover_scripts(figure: Figure) -> None:
    """Lets the figure's texts take any missing letter from such a font, if one is installed."""
    installed = set(font_manager.get_font_names())
    if families := [name for name in _FALLBACKS if name in installed]:
        for text in figure.findobj(Text):
            own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
            if not all(own.get_char_index(ord(letter)) for letter in text.get_text()):
                # Few of them have bold.
                text.set(fontfamily=[*text.get_fontfamily(), *families], fontweight="normal")
