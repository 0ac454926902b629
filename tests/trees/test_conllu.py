import contextlib
import io
import random

import conllu
import pytest

from keras_slstm.trees import Tree, read_trees


def row(index, form, head, upos="X"):
    return f"{index}\t{form}\t_\t{upos}\t_\t_\t{head}\tdep\t_\t_\n"


SAMPLE = (
    "# text = can't New York _\n"
    + row("1-2", "can't", "_", "_")
    + row(1, "ca", 0, "AUX")
    + row(2, "n't", 1, "PART")
    + row("2.1", "gap", "_")
    + row(3, "New  York", 1, "PROPN")
    + row(4, "_", 3, "_")
    + "\n\n"
    + row(1, "#", 0).rstrip()
)


def read(text, **options):
    return read_trees(io.StringIO(text), "conllu", **options)


def test_one_node_a_word():
    assert read(SAMPLE) == [
        Tree.from_parents(
            [-1, 0, 0, 2],
            ["ca", "n't", "New  York", "_"],
            ["AUX", "PART", "PROPN", None],
            ["dep"] * 4,
        ),
        Tree(["#"], [[]], ["X"], ["dep"]),
    ]


@pytest.mark.parametrize(("column", "label"), [("DEPREL", "dep"), ("xpos", None), (None, None)])
def test_label_column(column, label):
    assert read(SAMPLE, label_column=column)[1].labels == (label,)


def test_unknown_label_column():
    with pytest.raises(ValueError, match=r"no column 'pos', only id, form"):
        read(SAMPLE, label_column="pos")


def test_columns_named_in_the_file():
    text = "# global.columns = ID HEAD FORM UPOS\n1\t0\thi\tINTJ\n"
    assert read(text) == [Tree(["hi"], [[]], ["INTJ"])]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (row(1, "a", 0) + row(2, "b", 3), "line 5: head 3 is out of range"),
        (row(1, "a", 0) + row(2, "b", -1), "line 5: head -1 is out of range"),
        (row(1, "a", 0) + row(2, "b", 0), "line 5: .*several roots: word 1 and word 2"),
        (row(1, "a", 2) + row(2, "b", 1), "line 4: .*no root: word 1 is in a cycle"),
        (row(1, "a", 0) + row(2, "b", 2), "line 5: word 2 is in a cycle"),
        (row(1, "a", 0) + row(1, "b", 0), "line 5: .*blank line"),
        (row(1, "a", 0) + row(3, "b", 1), "line 5: expected word 2"),
        (row(1, "a", "_"), "line 4: word 1 has no head"),
        (row(1, "a", "x"), "line 4: .*'head'"),
        (row(1, "", 0), "line 4: word 1 is empty"),
        ("1\ta\t_\n", "line 4: there is no column 'head'"),
        ("1 a _ X _ _ 0 root _ _\n", "line 4: .*tabs"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(tmp_path, rows, message):
    path = tmp_path / "bad.conllu"
    path.write_text(row(1, "ok", 0) + "\n# comment\n" + rows)
    with pytest.raises(ValueError, match=rf"bad\.conllu, {message}"):
        read_trees(path)


def row_2009(index, form, pos, head, deprel, feat="_"):
    """`pos`, `head` and `deprel` each hold the gold and the predicted cell."""
    return "\t".join(f"{index} {form} _ _ {pos} {feat} _ {head} {deprel} _ _ A0".split()) + "\n"


GOLD_2009 = row_2009(1, "dogs", "N X", "2 0", "SBJ X") + row_2009(2, "bark", "V X", "0 1", "ROOT X")


@pytest.mark.parametrize(
    "text",
    [
        GOLD_2009,
        GOLD_2009.replace("\t_\t_\tA0", ""),
        row_2009(1, "dogs", "N _", "2 _", "SBJ _", "Num=Pl")
        + row_2009(2, "bark", "V _", "0 _", "ROOT _"),
        row_2009(1, "dogs", "_ N", "_ 2", "_ SBJ") + row_2009(2, "bark", "_ V", "_ 0", "_ ROOT"),
    ],
    ids=["both", "no predicates", "gold", "predicted"],
)
def test_conll_2009(text):
    assert (
        read(f"{text}\n{text}")
        == [Tree.from_parents([1, -1], ["dogs", "bark"], ["N", "V"], ["SBJ", "ROOT"])] * 2
    )
    assert read(text, label_column="deprel")[0].labels == ("SBJ", "ROOT")


def test_conll_2009_has_its_own_label_columns():
    assert read(GOLD_2009, label_column="PPOS")[0].labels == ("X", "X")


def test_gold_and_predicted_heads_are_not_mixed():
    with pytest.raises(ValueError, match="line 4: word 1 has no head"):
        read(GOLD_2009 + "\n" + row_2009(1, "hi", "N N", "_ 0", "_ ROOT"))


def test_further_columns_do_not_make_conll_2009():
    assert read(row(1, "hi", 0).replace("\n", "\t_\t_\t_\t_\n")) == [
        Tree(["hi"], [[]], ["X"], ["dep"])
    ]


def test_other_columns_can_be_named_as_the_message_says():
    conll_2008 = "1\thi\thi\tUH\tUH\thi\thi\tUH\t0\tROOT\t_\t_\n"
    with pytest.raises(ValueError, match=r"line 1: .*another column.*# global\.columns ="):
        read(conll_2008)
    names = "# global.columns = ID FORM LEMMA UPOS A B C D HEAD\n"
    assert read(names + conll_2008) == [Tree(["hi"], [[]], ["UH"])]


@pytest.mark.parametrize("suffix", ["conllx", "conll09", "CoNLL2009"])
def test_names_of_the_other_conll_formats(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_text(GOLD_2009)
    assert read_trees(tmp_path / f"a.{suffix}")[0].words == ("dogs", "bark")


def test_several_roots():
    text = row(1, "dogs", 2) + row(2, "bark", 0) + row(3, ".", 0) + "\n" + row(1, "hi", 0)
    with pytest.raises(ValueError, match=r"line 3: .*word 2 and word 3 .*join_roots=True"):
        read(text)
    joined, single = read(text, join_roots=True)
    assert joined == Tree.from_parents(
        [1, 3, 3, -1], ["dogs", "bark", ".", ""], [*"XXX", None], [*["dep"] * 3, None]
    )
    assert (joined.root, joined.words) == (3, ("dogs", "bark", "."))
    assert single == Tree(["hi"], [[]], ["X"], ["dep"])


def test_joined_roots_hide_no_cycle():
    with pytest.raises(ValueError, match="line 3: word 3 is in a cycle"):
        read(row(1, "a", 0) + row(2, "b", 0) + row(3, "c", 3), join_roots=True)


def test_fuzzing_finds_only_value_errors():
    rng = random.Random(0)
    accepted = 0
    for _ in range(3000):
        text = list(SAMPLE)
        for _ in range(2):
            text[rng.randrange(len(text))] = rng.choice(["", *"\t\n #_-.0129"])
        found = []
        with contextlib.suppress(ValueError):
            found = read("".join(text))
        assert all(Tree(t.tokens, t.children, t.labels).root == t.root for t in found)
        accepted += bool(found)
    assert accepted > 100


@pytest.mark.parametrize(
    ("name", "tree_count", "word_count"),
    [
        ("en_ewt-ud-dev", 2001, 25_147),
        ("en_ewt-ud-test", 2077, 25_094),
        ("ja_gsd-ud-dev", 507, 12_287),
    ],
)
def test_treebanks_agree_with_conllu(data_dir, name, tree_count, word_count):
    path = data_dir / "ud" / f"{name}.conllu"
    found = read_trees(path)
    assert (len(found), sum(map(len, found))) == (tree_count, word_count)
    for tree, top in zip(found, conllu.parse_tree(path.read_text("utf-8")), strict=True):
        assert tree.root == top.token["id"] - 1
        pending = [top]
        for word in pending:
            node = word.token["id"] - 1
            assert (tree.tokens[node], tree.labels[node]) == (
                word.token["form"],
                word.token["upos"],
            )
            assert tree.children[node] == tuple(child.token["id"] - 1 for child in word.children)
            pending += word.children
        assert len(pending) == len(tree)
