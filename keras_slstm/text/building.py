"""Making a vocabulary, and checking one against the way that a model cuts."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

from keras_slstm._arguments import require_whole
from keras_slstm.text.pieces import Pieces
from keras_slstm.text.splitting import Split, checked_split, split_texts, text_list
from keras_slstm.text.vocabulary import UNKNOWN_TOKEN, known_tokens


class _Words(list[str]):
    """A text's words, which also stand for its tokens between white space."""

    as_made: tuple[str, ...]
    uncut: list[str]


def build_vocabulary(
    texts: str | Iterable[str], split: Any = None, min_count: int = 1, max_size: int | None = None
) -> list[str]:
    """The tokens of one text or many, commonest first, cut exactly as the models cut them.

    Args:
        texts: A string or a list of them.
        split: `"words"`, `"whitespace"`, `"character"` or a KerasHub tokenizer. By default the
            list holds words, and a model that cuts at white space, as one that writes text does,
            gets the tokens of that cut in their place.
        min_count: Leaves out tokens that occur less often.
        max_size: Keeps at most this many.

    Returns:
        A list of tokens.

    Examples:
        >>> ks.build_vocabulary(["It isn't bad.", "It is."])
        ['.', 'It', 'is', 'bad', "n't"]
    """
    require_whole(1, min_count=min_count, max_size=1 if max_size is None else max_size)
    texts = text_list([texts] if isinstance(texts, str) else texts)

    def commonest(split: Split) -> list[str]:
        counts = Counter(chain.from_iterable(split_texts(texts, split)))
        pairs = sorted((-count, token) for token, count in counts.items())
        kept = [token for count, token in pairs if -count >= min_count and token != UNKNOWN_TOKEN]
        return kept[:max_size]

    if split is not None:
        return commonest(checked_split(split))
    words = _Words(commonest("words"))
    words.as_made, words.uncut = tuple(words), commonest("whitespace")
    return words


def checked_vocabulary(vocabulary: Iterable[str], split: Split) -> tuple[str, ...]:
    """The distinct tokens, or an error if `split` could never produce one of them."""
    is_as_made = isinstance(vocabulary, _Words) and tuple(vocabulary) == vocabulary.as_made
    if is_as_made and split == "whitespace":
        vocabulary = vocabulary.uncut  # type: ignore[attr-defined]
    tokens = known_tokens(vocabulary)
    if isinstance(split, Pieces):
        pieces = set(split.by_id)
        wrong = [token for token in tokens if token not in pieces]
    else:
        # Under "words", whatever the vocabulary holds stays whole.
        cuts = split_texts(tokens, "whitespace" if split == "words" else split)
        wrong = [token for token, cut in zip(tokens, cuts, strict=True) if cut != [token]]
    if wrong:
        how = "the tokenizer" if isinstance(split, Pieces) else f"split={split!r}"
        raise ValueError(
            f"The vocabulary holds {wrong[0]!r}, which is not one token under {how}. "
            "Change `split`, or make the list with `build_vocabulary`."
        )
    return tuple(tokens)
