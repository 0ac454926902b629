"""Tokens and their ids."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

#: The id of `""`, which is padding or a node without a word, and the id of any unknown token.
EMPTY_ID, UNKNOWN_ID = 0, 1
UNKNOWN_TOKEN = "[UNK]"
# A model that writes text has two more. With a space inside, neither can come of splitting a text.
START_TOKEN, END_TOKEN = "[TEXT START]", "[TEXT END]"
START_ID, END_ID = UNKNOWN_ID + 1, UNKNOWN_ID + 2
NEVER_WRITTEN = (EMPTY_ID, UNKNOWN_ID, START_ID)


def known_tokens(vocabulary: Iterable[str], name: str = "vocabulary") -> list[str]:
    """The distinct tokens in a fixed order, less the two that every model has of its own."""
    if isinstance(vocabulary, str | bytes):
        raise TypeError(f"`{name}` must be a list of tokens, not one string or a path.")
    tokens = list(vocabulary)
    if wrong := [token for token in tokens if not isinstance(token, str)]:
        raise TypeError(f"`{name}` must hold strings. Received: {wrong[0]!r}")
    if isinstance(vocabulary, set | frozenset):
        tokens.sort()
    tokens = [str(token) for token in dict.fromkeys(tokens) if token not in ("", UNKNOWN_TOKEN)]
    if not tokens:
        raise ValueError(f"`{name}` holds no tokens.")
    return tokens


class Vocabulary:
    """Gives `tokens[i]` the id `i + 2`."""

    def __init__(self, tokens: Iterable[str]):
        self.tokens = tuple(known_tokens(tokens))
        self.by_id = np.array(["", UNKNOWN_TOKEN, *self.tokens], object)
        self.by_token = {token: index for index, token in enumerate(self.by_id)}

    @classmethod
    def as_listed(cls, tokens: Iterable[str], name: str = "vocabulary") -> Vocabulary:
        """For a caller who counts on those ids, which leaving a token out would shift."""
        listed = tokens if isinstance(tokens, str | bytes | set | frozenset) else list(tokens)
        vocabulary = cls(known_tokens(listed, name))
        if len(vocabulary.tokens) < len(listed):
            raise ValueError(
                f'`{name}` must list each word once, and neither "" nor "{UNKNOWN_TOKEN}", '
                "which have the ids 0 and 1."
            )
        return vocabulary

    def __len__(self) -> int:
        return len(self.by_id)

    def ids(self, tokens: Iterable[str] | np.ndarray) -> np.ndarray:
        """The int32 id of each of a list or an array of tokens."""
        flat = tokens.ravel().tolist() if isinstance(tokens, np.ndarray) else tokens
        ids = np.fromiter(map(self.by_token.get, flat, repeat(UNKNOWN_ID)), np.int32)
        return ids.reshape(tokens.shape) if isinstance(tokens, np.ndarray) else ids

    def words(self, ids: np.ndarray) -> np.ndarray:
        """The token of each id."""
        if ids.size and not 0 <= ids.min() <= ids.max() < len(self):
            raise ValueError(
                ID_OUT_OF_RANGE.format(ids.min() if ids.min() < 0 else ids.max(), len(self))
            )
        return self.by_id[ids]


ID_OUT_OF_RANGE = "The token id {} is out of range: the vocabulary has {} ids, counting from 0."
