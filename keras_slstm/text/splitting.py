"""Cutting text into tokens."""

import re
from collections.abc import Iterable, Mapping, Set
from typing import Any, Literal

from keras import ops

from keras_slstm.text.pieces import Pieces, is_tokenizer
from keras_slstm.text.words import split_words

Split = Literal["words", "whitespace", "character"] | Pieces
_CHUNK = re.compile(r"\S+", re.ASCII)


def checked_split(split: Any) -> Split:
    if is_tokenizer(split):
        return Pieces(split)
    if not isinstance(split, Pieces) and split not in ("words", "whitespace", "character"):
        raise ValueError(
            '`split` must be "words", "whitespace", "character" or a KerasHub tokenizer. '
            f"Received: {split!r}"
        )
    return split


def split_texts(texts: Iterable[str], split: Split) -> list[list[str]]:
    if isinstance(split, Pieces):
        return split.split(texts)
    if split == "words":
        return split_words(texts)
    return list(map(list if split == "character" else _CHUNK.findall, texts))


def separator(split: Split) -> str:
    return "" if split == "character" else " "


def text_list(texts: Any, name: str = "texts") -> list[str]:
    """A list, array, column or tensor of strings as a list of valid Unicode texts."""
    if isinstance(texts, str | bytes):
        raise TypeError(f"`{name}` must be a list of strings. For one, pass `[text]`.")
    if isinstance(texts, Mapping | Set) or not isinstance(texts, Iterable):
        raise TypeError(f"`{name}` must be a list of strings. Received: {type(texts).__name__}")
    items = list(ops.convert_to_numpy(texts) if ops.is_tensor(texts) else texts)
    for index, text in enumerate(items):
        if not isinstance(text, str | bytes):
            raise TypeError(f"`{name}[{index}]` must be a string. Received: {text!r:.80}")
    encoded = (text.encode(errors="replace") if isinstance(text, str) else text for text in items)
    return [text.decode(errors="replace") for text in encoded]
