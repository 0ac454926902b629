import itertools
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot

from keras_slstm.trees import Tree, read_trees

TREE = Tree.from_brackets("(3 (2 not) (1 bad))")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def test_predictions_replace_labels():
    assert texts(TREE.plot()) == ["not", "2", "bad", "1", "3"]
    scores = np.log([[3, 1], [9, 1], [1, 4]])
    figure = TREE.plot(scores, class_names=["no", "yes"])
    assert texts(figure) == ["not", "no 75%", "bad", "no 90%", "yes 80%"]
    boxes = [text.get_bbox_patch() for text in figure.axes[0].texts]
    assert boxes[1].get_facecolor() == boxes[3].get_facecolor() != boxes[4].get_facecolor()


def test_a_prediction_that_differs_from_its_label_is_marked():
    tree = TREE.with_labels(["1", None, "0"])
    figure = tree.plot([[0.25, 0.75]] * 3, ["no", "yes"])
    assert texts(figure) == ["not", "yes 75%", "bad", "yes 75%", "yes 75%\nlabel: no"]
    frames = [figure.axes[0].texts[i].get_bbox_patch().get_edgecolor() for i in (1, 3, 4)]
    assert frames[0] == frames[1] != frames[2]


def test_no_two_labels_share_a_colour():
    tree = Tree.from_parents([-1, *[0] * 59], labels=[*range(5), *(f"L{i}" for i in range(55))])
    assert len({x.get_bbox_patch().get_facecolor() for x in tree.plot().axes[0].texts}) == 60


def test_floats_get_a_scale():
    (ax,) = TREE.plot([0.5, 2500.0, np.nan]).axes
    assert texts(ax.figure) == ["not", "0.5", "bad", "2,500"]
    assert ax.child_axes[0].get_ylim() == pytest.approx((0.5, 2500))


def test_code_has_tokens_on_its_nodes_and_fields_on_its_edges():
    figure = Tree.from_ast("-x").plot()
    height = {text.get_text(): text.get_position()[1] for text in figure.axes[0].texts}
    path = ["Load", "ctx", "Name", "operand", "UnaryOp", "value", "Expr", "body", "Module"]
    assert sorted(path, key=height.get) == path


def test_bars_that_would_overlap_get_lanes_of_their_own():
    tree = Tree.from_parents([2, 2, -1, 0, 1], list("abcde"))
    lines = [line for part in tree.plot().axes[0].collections[1:-1] for line in part.get_segments()]
    # The root's bar, and one each for the two that cross.
    assert len({line[1][1] for line in lines}) == 3


def test_draws_on_given_axes():
    figure, ax = pyplot.subplots()
    assert TREE.plot(ax=ax) is figure
    assert "bad" in texts(figure)


def test_bad_arguments():
    with pytest.raises(ValueError, match="each of the tree's 3 nodes"):
        TREE.plot([0, 1])
    with pytest.raises(ValueError, match="no name for the class '2'"):
        TREE.plot(class_names=["no", "yes"])
    with pytest.raises(ValueError, match="at most 2,000"):
        Tree.from_parents(range(-1, 2000)).plot()


@pytest.mark.filterwarnings("error")
def test_words_stay_text_in_a_notebook():
    words = ["$x^$", "<script>", "&amp;", "-->", "日本語", "a\0b"]
    tree = Tree.from_parents([-1, 0, 0, 0, 0, 0], words, ["$\\bad$", *[None] * 5])
    svg = ElementTree.fromstring(tree._repr_svg_())
    drawn = {element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")}
    assert drawn == {*words[:-1], "a\\x00b", "$\\bad$"}
    assert not pyplot.get_fignums()


def test_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert TREE._repr_svg_() is None
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        TREE.plot()


@pytest.mark.parametrize(
    "name", ["sst/dev.txt", "ud/en_ewt-ud-dev.conllu", "brackets/craft_11319941.tree"]
)
def test_nothing_overlaps_in_a_40_word_sentence(data_dir, name):
    figure = next(tree for tree in read_trees(data_dir / name) if len(tree.words) == 40).plot()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
