"""Cutting text into tokens."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from itertools import chain
from typing import Any, Literal

from keras import ops

from keras_slstm._arguments import require_whole
from keras_slstm.text.vocabulary import UNKNOWN_TOKEN, known_tokens

Split = Literal["whitespace", "character"]
SEPARATORS = {"whitespace": " ", "character": ""}
_WORD = re.compile(r"\S+", re.ASCII)


def split_texts(texts: Iterable[str], split: Split) -> list[list[str]]:
    if split not in SEPARATORS:
        raise ValueError(f'`split` must be "whitespace" or "character". Received: {split!r}')
    return list(map(list if split == "character" else _WORD.findall, texts))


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


def build_vocabulary(
    texts: str | Iterable[str],
    split: Split = "whitespace",
    min_count: int = 1,
    max_size: int | None = None,
) -> list[str]:
    """The tokens of one text or many, commonest first, cut exactly as the models cut them.

    Args:
        split: `"whitespace"` cuts at ASCII white space, and `"character"` at each code point.
        min_count: Leaves out tokens that occur less often.
        max_size: Keeps at most this many.
    """
    require_whole(1, min_count=min_count, max_size=1 if max_size is None else max_size)
    rows = split_texts(text_list([texts] if isinstance(texts, str) else texts), split)
    pairs = sorted((-count, token) for token, count in Counter(chain.from_iterable(rows)).items())
    kept = [token for count, token in pairs if -count >= min_count and token != UNKNOWN_TOKEN]
    return kept[:max_size]


def checked_vocabulary(vocabulary: Iterable[str], split: Split) -> tuple[str, ...]:
    """The distinct tokens, or an error if `split` could never produce one of them."""
    tokens = known_tokens(vocabulary)
    for token, pieces in zip(tokens, split_texts(tokens, split), strict=True):
        if pieces != [token]:
            raise ValueError(
                f"The vocabulary holds {token!r}, which is not one token under "
                f"split={split!r}. Change `split`, or make the list with `build_vocabulary`."
            )
    return tuple(tokens)
