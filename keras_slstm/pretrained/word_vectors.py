"""Static word vectors, from the files that GloVe, word2vec and fastText write."""

import os
import re
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from keras_slstm.pretrained.vector_files import open_vectors
from keras_slstm.pretrained.vector_formats import Row, read_rows

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
# word2vec shortens long words by bytes, which can leave the start of a UTF-8 character.
_CUT_WORD = re.compile("[^\udc80-\udcff]*[\udcc2-\udcf4][\udc80-\udcbf]{0,2}")


class WordVectors(NamedTuple):
    """Words, and a `[len(words), dim]` array with a row for each.

    Args:
        words: The words.
        vectors: Their rows, in the same order.

    Examples:
        >>> vectors = ks.WordVectors(("good", "bad"), np.array([[1.0], [-1.0]], "float32"))
        >>> model = ks.TreeClassifier(["not"], num_classes=2, vectors=vectors)
    """

    words: tuple[str, ...]
    vectors: np.ndarray


def read_word_vectors(
    path: str | os.PathLike[str],
    limit: int | None = None,
    encoding: str = "utf-8",
    *,
    member: str | None = None,
) -> WordVectors:
    """Reads a GloVe, word2vec or fastText text file, or a binary word2vec file.

    A row is left out if its word is blank or, with a warning, if its word cannot be decoded.

    Args:
        path: A file with a word and its numbers on each line, after an optional `count dim` line,
            or in word2vec's binary format. It may end in `.gz` or `.zip`.
        limit: Read only so many words. These files list the most frequent first.
        encoding: The words' text encoding.
        member: Which file to read from a zip archive that holds several.

    Returns:
        The `WordVectors`, in float32.

    Raises:
        ValueError: On bad input, naming the file, the line and the cause.

    Examples:
        >>> size = Path("glove.txt").write_text("good 1.0 0.5\\nbad -1.0 0.5\\n")
        >>> ks.read_word_vectors("glove.txt").words
        ('good', 'bad')
    """
    if limit is not None and limit < 1:
        raise ValueError(f"`limit` must be at least 1. Received: {limit}")
    with open_vectors(os.fspath(path), member) as (file, name):
        rows, has_header = read_rows(file, name, encoding)
        words, values, undecoded = _collect(rows, limit)
    if undecoded:
        _report_undecoded(undecoded, words, name, encoding)
    if not words:
        raise ValueError(f"{name} holds no word vectors")
    vectors = np.frombuffer(values, "<f4").reshape(len(words), -1)
    if not has_header and _lacks_words(words, vectors):
        raise ValueError(
            f"{name} has no word column: every row starts with a number, such as {words[0]!r}. "
            "Put each row's word first or, if these numbers are the words, add a `count dim` line."
        )
    return WordVectors(tuple(words), vectors)


def _collect(rows: Iterable[Row], limit: int | None) -> tuple[list[str], bytearray, list[Row]]:
    """The usable words, their vectors end to end, and the rows whose word was not decoded."""
    words, values, undecoded = [], bytearray(), []
    for row in rows:
        if _UNDECODED_BYTE.search(row.word):
            undecoded.append(row)
        elif row.word.strip(" \t\r\n"):
            words.append(row.word)
            values += row.vector.data
            if len(words) == limit:
                break
    return words, values, undecoded


def _report_undecoded(rows: list[Row], words: list[str], name: str, encoding: str) -> None:
    """Refuses a file that is in another encoding, and warns of a few broken words in a good one."""
    foreign = [row for row in rows if not _CUT_WORD.fullmatch(row.word)]
    place, word, _ = (foreign or rows)[0]
    shown = word.encode("utf-8", "surrogateescape")
    cause = f"{name}, {place}: the word {shown!r:.60} is not {encoding.upper()}"
    decoded = sum(not word.isascii() for word in words)
    advice = "if the whole file was saved in another encoding, pass that as `encoding`"
    if not words or len(foreign) > decoded:
        raise ValueError(f"{cause}; {advice}")
    left_out = f"{cause}, so its row is left out ({len(rows):,} in all)"
    warnings.warn(left_out if decoded else f"{left_out}; {advice}", stacklevel=3)


def _lacks_words(words: list[str], vectors: np.ndarray) -> bool:
    """Whether the first column is like the others. Whole numbers before fractions are ids."""
    if not all(map(_NUMBER.fullmatch, words)):
        return False
    return not (all(map(str.isdecimal, words)) and any((row % 1).any() for row in vectors))
