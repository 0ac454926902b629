"""Trees drawn with matplotlib, which is imported only when one is drawn."""

import io
import re
import unicodedata
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_slstm.trees.captions import Captions, ClassNames
from keras_slstm.trees.colours import class_colours, number_colours
from keras_slstm.trees.layout import lanes_of, lay_out, lay_out_nested
from keras_slstm.trees.structure import present

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from keras_slstm.trees.tree import Tree

MAX_PLOTTED_NODES = 2000
_MAX_NOTEBOOK_NODES = 500
_MAX_INCHES = 200
# In points.
_WORD_SIZE, _LABEL_SIZE, _RELATION_SIZE = 11, 9, 7.5
_LINE, _GAP, _SCALE_WIDTH, _SCALE_HEIGHT = 11, 6, 56, 60
_INK, _WRONG = "#666666", "#c00000"
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def plot(
    tree: Tree,
    predictions: Any,
    class_names: ClassNames,
    ax: Axes | None,
    font: str | None,
    on_nodes: bool,
) -> Figure:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('Plotting needs matplotlib: pip install ".[plot]"') from error
    if len(tree) > MAX_PLOTTED_NODES:
        raise ValueError(
            f"the tree has {len(tree):,} nodes, and at most {MAX_PLOTTED_NODES:,} can be drawn"
        )
    picture = _Picture(tree, Captions(tree.labels, predictions, class_names), font, on_nodes)
    if ax is None:
        return picture.fill(pyplot.figure())
    picture.draw(ax)
    return ax.get_figure(root=True)  # type: ignore[return-value]


def notebook_svg(tree: Tree, on_nodes: bool) -> str | None:
    """The picture, or `None` to make a notebook show text instead."""
    if len(tree) > _MAX_NOTEBOOK_NODES or find_spec("matplotlib") is None:
        return None
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    svg = io.StringIO()
    # The browser draws the text with its own fonts, so matplotlib's need not cover the script.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        picture = _Picture(tree, Captions(tree.labels, None, None), None, on_nodes)
        picture.fill(Figure()).savefig(svg, format="svg")
    return svg.getvalue()


class _Picture:
    """A tree laid out in units of points."""

    def __init__(self, tree: Tree, captions: Captions, font: str | None, on_nodes: bool):
        self.tree, self.captions, self.font = tree, captions, font
        blank = [""] * len(tree)
        tokens = list(map(_printable, tree.tokens))
        self.words = blank if on_nodes else tokens
        self.relations = [_printable(relation or "") for relation in tree.relations]
        self.relations[tree.root] = ""
        lines = zip(
            tokens if on_nodes else blank, captions.texts, captions.corrections, strict=True
        )
        self.boxes = [[_printable(line) for line in box if line] for box in lines]
        self.box_widths = np.array([self._width(box, _LABEL_SIZE) + _GAP for box in self.boxes])
        widths = [
            _GAP + max(box, self._width([word], _WORD_SIZE), self._width([name], _RELATION_SIZE))
            for box, word, name in zip(self.box_widths, self.words, self.relations, strict=True)
        ]
        layout = (lay_out_nested if on_nodes else lay_out)(tree, widths)
        self.x, self.width, self.lanes = layout.x, layout.width, lanes_of(tree, layout)
        self.half_box = (_LINE * max(1, *map(len, self.boxes)) + _GAP) / 2
        step = 2 * self.half_box + _GAP * (2 + max(self.lanes)) + _LINE * any(self.relations)
        lowest = self.half_box + (0 if on_nodes else _LINE + _GAP)
        self.y = [lowest + step * level for level in layout.level]

    def fill(self, figure: Figure) -> Figure:
        width, height = self.draw(figure.add_axes((0, 0, 1, 1)))
        figure.set_size_inches(min(width / 72, _MAX_INCHES), min(height / 72, _MAX_INCHES))
        return figure

    def draw(self, ax: Axes) -> tuple[float, float]:
        """Returns the width and height that the tree needs."""
        left = min(0, np.min(self.x - self.box_widths / 2)) - _GAP
        right = max(self.width, np.max(self.x + self.box_widths / 2)) + _GAP
        top = max(self.y) + self.half_box
        if self.captions.are_numbers:
            colours, scale = number_colours(self.captions.values)
            top = max(top, _SCALE_HEIGHT)
            bar = ax.inset_axes((right, 0, _GAP, top - _GAP), transform=ax.transData)
            ax.figure.colorbar(scale, cax=bar).ax.tick_params(labelsize=_RELATION_SIZE)
            right += _SCALE_WIDTH
        else:
            colours = class_colours(self.captions.values)
        self._draw_edges(ax)
        self._draw_nodes(ax, colours)
        ax.set(xlim=(left, right), ylim=(-_GAP, top + _GAP))
        ax.set_axis_off()
        return right - left, top + 2 * _GAP

    def _draw_edges(self, ax: Axes) -> None:
        """Down, across and down again: straight edges would cut through neighbouring subtrees."""
        from matplotlib.collections import LineCollection

        x, y = self.x, self.y
        stems = [[(x[i], y[i]), (x[i], _WORD_SIZE)] for i, word in enumerate(self.words) if word]
        ax.add_collection(
            LineCollection(stems, colors="#bbbbbb", linewidths=0.7, linestyles=":", zorder=0)
        )
        by_lane: list[list] = [[] for _ in range(max(self.lanes) + 1)]
        for node, slots in enumerate(self.tree.children):
            bar = y[node] - self.half_box - _GAP * (1 + self.lanes[node])
            by_lane[self.lanes[node]] += [
                [(x[node], y[node]), (x[node], bar), (x[child], bar), (x[child], y[child])]
                for child in present(slots)
            ]
        for lane, edges in enumerate(by_lane):
            if lane:
                # A gap in the line beneath tells a crossing from a joint.
                ax.add_collection(LineCollection(edges, colors="white", linewidths=5, zorder=1))
            ax.add_collection(LineCollection(edges, colors=_INK, linewidths=0.9, zorder=1))

    def _draw_nodes(self, ax: Axes, colours: Sequence[Any]) -> None:
        def write(node: int, y: float, text: str, size: float, **style: Any) -> None:
            if text:
                plain: Any = {"ha": "center", "parse_math": False, "usetex": False}
                ax.text(self.x[node], y, text, size=size, family=self.font, **plain, **style)

        for node, (y, colour) in enumerate(zip(self.y, colours, strict=True)):
            write(node, 0, self.words[node], _WORD_SIZE, va="baseline")
            edge, line = (_WRONG, 1.8) if self.captions.are_wrong[node] else (_INK, 0.6)
            box = {"boxstyle": "round,pad=0.3", "fc": colour, "ec": edge, "lw": line}
            caption = "\n".join(self.boxes[node])
            write(node, y, caption, _LABEL_SIZE, va="center", color="black", bbox=box)
            above, ground = y + self.half_box + _LINE / 2, {"fc": "white", "ec": "none", "pad": 0.5}
            style = {"va": "center", "color": "#444444", "style": "italic", "bbox": ground}
            write(node, above, self.relations[node], _RELATION_SIZE, **style)
        plain = [node for node, box in enumerate(self.boxes) if not box]
        ax.scatter([self.x[i] for i in plain], [self.y[i] for i in plain], s=12, c=_INK)

    def _width(self, lines: list[str], size: float) -> float:
        return max((_width(line, size, self.font) for line in lines if line), default=0)


def _printable(text: str) -> str:
    """Shows control characters as escapes: fonts lack them, and SVG forbids them."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _width(text: str, size: float, font: str | None) -> float:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    # Wide scripts take one em a character, whichever font ends up drawing them.
    narrow = "".join(char for char in text if unicodedata.east_asian_width(char) not in "WF")
    properties = FontProperties(family=[font] if font else None, size=size)
    measured = text_to_path.get_text_width_height_descent(narrow, properties, ismath=False)[0]
    return measured + size * (len(text) - len(narrow))
