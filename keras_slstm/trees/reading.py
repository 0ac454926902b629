"""Trees from files."""

import os
import re
from collections.abc import Iterator
from itertools import starmap
from typing import IO, Literal

from keras_slstm.trees import bracket_parser, conllu_parser
from keras_slstm.trees.comments import blank_comments
from keras_slstm.trees.text_files import text_lines
from keras_slstm.trees.tree import Tree, trusted_tree

Source = str | os.PathLike[str] | IO[str] | IO[bytes]
Format = Literal["brackets", "conllu"]

_CONLL_NAME = re.compile(r"\.conll-?[ux\d]*(\.gz)?\Z", re.IGNORECASE)


def read_trees(
    path: Source,
    format: Format | None = None,
    encoding: str = "utf-8",
    *,
    label_column: str | None = "upos",
    labelled: bool = True,
    join_roots: bool = False,
) -> list[Tree]:
    """Reads every tree of a file of Penn-style brackets or of CoNLL-U, CoNLL-X or CoNLL-2009.

    Args:
        path: A file's path, which may end in `.gz`, or an open file.
        format: `"brackets"`, or `"conllu"` for any of the three CoNLL formats. By default, names
            that end in `.conll`, `.conllu`, `.conllx` or `.conll09` and the like are CoNLL and
            all others are brackets.
        encoding: The file's text encoding.
        label_column: For CoNLL, the column that gives the labels, such as `"upos"`, `"xpos"` or
            `"deprel"`, or `None` for no labels.
        labelled: For brackets, whether they start with a label. Pass `False` for trees such as
            `( ( the dog ) barks )`.
        join_roots: For CoNLL, whether a sentence with several roots gets a last node above them,
            without word or label. Otherwise it is an error.

    Returns:
        The trees, in the order of the file.

    Raises:
        ValueError: On bad input, naming the file, the line and the cause.

    Examples:
        >>> size = Path("trees.txt").write_text("(1 (0 not) (0 bad))")
        >>> ks.read_trees("trees.txt")[0].words
        ('not', 'bad')
    """
    trees = iter_trees(
        path, format, encoding, label_column=label_column, labelled=labelled, join_roots=join_roots
    )
    return list(trees)


def iter_trees(
    path: Source,
    format: Format | None = None,
    encoding: str = "utf-8",
    *,
    label_column: str | None = "upos",
    labelled: bool = True,
    join_roots: bool = False,
) -> Iterator[Tree]:
    """Yields the trees of `read_trees` one at a time, without holding the file in memory.

    Args:
        path, format, encoding, label_column, labelled, join_roots: As for `read_trees`.

    Yields:
        Each tree, as it is read.

    Examples:
        >>> size = Path("trees.txt").write_text("(1 (0 not) (0 bad))")
        >>> sum(len(tree) for tree in ks.iter_trees("trees.txt"))
        3
    """
    if isinstance(path, str | os.PathLike):
        name = os.fspath(path)
    elif hasattr(path, "read"):
        name = str(getattr(path, "name", "<open file>"))
    else:
        raise TypeError(f"Expected a path or an open file. Received: {type(path).__name__}")
    if format is None:
        format = "conllu" if _CONLL_NAME.search(name) else "brackets"
    lines = text_lines(path, name, encoding)
    if format == "conllu":
        return conllu_parser.parse(lines, name, label_column, join_roots)
    if format == "brackets":
        lines = blank_comments(lines, name, labelled)
        return starmap(trusted_tree, bracket_parser.parse(lines, name, labelled))
    raise ValueError(f'`format` must be "brackets", "conllu" or None. Received: {format!r}')
