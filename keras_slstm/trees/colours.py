"""The colour of each class or number in a picture."""

import zlib
from collections.abc import Hashable, Sequence
from colorsys import hsv_to_rgb
from typing import Any

import numpy as np

# Red through grey to blue, for the five classes of sentiment treebanks.
_SENTIMENT = {"0": "#ee8479", "1": "#f9c9b8", "2": "#eeeeee", "3": "#bcd9ee", "4": "#74add9"}
_HUES = 12
# Each is light enough for black text.
_SHADES = ((0.5, 1.0), (0.2, 1.0), (0.35, 0.8))
# Numbers that span more than this factor get a logarithmic scale.
_LINEAR_SPAN = 100


def class_colours(classes: Sequence[Hashable]) -> list[Any]:
    """A colour of its own for each class, which it keeps in other pictures unless that is taken."""
    names = sorted({str(name) for name in classes if name is not None})
    colours: dict[str, Any] = dict(_SENTIMENT)
    if not colours.keys() >= set(names):
        hues = max(_HUES, -(-len(names) // len(_SHADES)))
        palette = [hsv_to_rgb(hue / hues, *shade) for shade in _SHADES for hue in range(hues)]
        taken: set[int] = set()
        for name in names:
            place = zlib.crc32(name.encode(errors="replace")) % len(palette)
            while place in taken:
                place = (place + 1) % len(palette)
            taken.add(place)
            colours[name] = palette[place]
    return ["white" if name is None else colours[str(name)] for name in classes]


def number_colours(numbers: Sequence[Any]) -> tuple[list[Any], Any]:
    """A colour for each number, and the scale for a colour bar."""
    from matplotlib import cm, colormaps, colors

    finite = [number for number in numbers if number is not None and np.isfinite(number)] or [0]
    low, high = min(finite), max(finite)
    norm = colors.LogNorm if 0 < _LINEAR_SPAN * low < high else colors.Normalize
    light = colors.ListedColormap(colormaps["YlOrRd"](np.linspace(0, 0.7, 256)))
    scale = cm.ScalarMappable(norm(low, high), light)
    return ["white" if x is None else scale.to_rgba(float(x)) for x in numbers], scale  # type: ignore[arg-type]
