"""All that a tree model reads of its words, as ids."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from keras_slstm.text.reading import Reader
from keras_slstm.text.subwords import group_buckets, lowered
from keras_slstm.text.vocabulary import UNKNOWN_ID, Vocabulary


class TreeWords:
    """Turns a flat array of tokens into a dict of int32 arrays.

    | Key | For each | Holds |
    |---|---|---|
    | `ids` | token | its id |
    | `pretrained` | token | its id among the words with pretrained vectors, if there are any |
    | `places` | token | which of the batch's distinct words it is, if there are sub-words |
    | `groups`, `owners` | group of letters | its bucket, and which distinct word it is of |
    """

    def __init__(
        self, trained: Vocabulary, pretrained: Vocabulary | None, buckets: int, respell: bool
    ):
        self.trained, self.pretrained, self.buckets = trained, pretrained, buckets
        self.typed = Reader(trained, "words") if respell else None

    def __call__(self, tokens: Sequence[str] | np.ndarray) -> dict[str, np.ndarray]:
        if self.typed:
            tokens = self.typed.respelled(np.asarray(tokens, object))
        found = {"ids": self.trained.ids(tokens)}
        if self.pretrained is not None:
            ids = found["pretrained"] = self.pretrained.ids(tokens)
            missing = np.flatnonzero(ids == UNKNOWN_ID)
            ids[missing] = self.pretrained.ids(lowered(tokens[index]) for index in missing.tolist())
        if self.buckets:
            places = {word: index for index, word in enumerate(dict.fromkeys(tokens))}
            groups = [group_buckets(word, self.buckets) for word in places]
            found["places"] = np.fromiter(map(places.get, tokens), np.int32)
            found["groups"] = np.fromiter(chain.from_iterable(groups), np.int32)
            sizes = np.fromiter(map(len, groups), int)
            found["owners"] = np.arange(len(groups), dtype=np.int32).repeat(sizes)
        return found
