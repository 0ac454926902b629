"""From texts to tokens to ids and back, for one input of a model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, repeat

import numpy as np

from keras_slstm.text.penn import other_spellings
from keras_slstm.text.pieces import Pieces
from keras_slstm.text.splitting import Split, separator, split_texts
from keras_slstm.text.subwords import lowered
from keras_slstm.text.vocabulary import UNKNOWN_ID, Vocabulary
from keras_slstm.text.words import CLEANING, rewritten, split_words

# Above this share, tokens that were cut another way are no accident of a frequency cut-off.
_MAX_MISCUT_SHARE = 0.02


class Reader:
    """Under `"words"`, an unknown token is tried in its other spellings, then in lower case."""

    #: The shape of what `ids` gives for one token.
    shape: tuple[int, ...] = ()

    def __init__(self, vocabulary: Vocabulary, split: Split):
        self.vocabulary, self.split = vocabulary, split
        #: The id of every spelling, beginning with the vocabulary's own in their order.
        self.spellings = vocabulary.by_token
        if split == "words":
            known = vocabulary.by_token
            cleaned = {rewritten(word, CLEANING): word for word in known if not word.isascii()}
            others = cleaned | other_spellings(known)
            self.spellings = known | {
                k: known[word] for k, word in others.items() if k not in known
            }

    def tokens(self, texts: Iterable[str]) -> list[list[str]]:
        if self.split == "words":
            return split_words(texts, self.spellings)
        return split_texts(texts, self.split)

    def ids(self, tokens: np.ndarray) -> np.ndarray:
        """The int32 id of each of an array of tokens."""
        flat = tokens.ravel().tolist()
        ids = self._found(flat)
        if self.split == "words":
            missing = np.flatnonzero(ids == UNKNOWN_ID)
            ids[missing] = self._found(lowered(flat[index]) for index in missing.tolist())
        return ids.reshape(tokens.shape)

    def respelled(self, tokens: np.ndarray) -> np.ndarray:
        """Each token as the vocabulary spells it. An unknown one stays as it is."""
        ids = Reader.ids(self, tokens)
        return np.where(ids == UNKNOWN_ID, tokens, self.vocabulary.by_id[ids])

    def text(self, ids: np.ndarray) -> str:
        tokens = self.vocabulary.by_id[ids]
        if isinstance(self.split, Pieces):
            return self.split.joined(tokens)
        return separator(self.split).join(tokens)

    def require_same_cut(self, tokens: np.ndarray) -> None:
        """Refuses a text to learn to write, if the vocabulary holds its words only cut apart."""
        if self.split != "whitespace":
            return
        counts = Counter(token for token in tokens.tolist() if token not in self.spellings)
        miscut = [
            token
            for token, parts in zip(counts, split_words(counts), strict=True)
            if len(parts) > 1 and all(part in self.spellings for part in parts)
        ]
        if sum(map(counts.__getitem__, miscut)) <= _MAX_MISCUT_SHARE * len(tokens):
            return
        known = self.vocabulary.tokens
        # The markers of a model that writes hold a space.
        if all(len(parts) == 1 for parts in split_words(w for w in known if " " not in w)):
            raise ValueError(
                f"The text holds tokens such as {miscut[0]!r}, which the vocabulary has only in "
                'parts. Make it with `build_vocabulary(texts, "whitespace")`, or give the model '
                'split="words".'
            )

    def _found(self, tokens: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.spellings.get, tokens, repeat(UNKNOWN_ID)), np.int32)


#: The start and the length of each affix, in a token behind `MARGIN`.
AFFIXES: Sequence[tuple[int, int]] = ((-1, 1), (-2, 2), (-3, 3), (2, 2))
MARGIN = "   "
# An affix of fewer words would only repeat what their own vectors learn.
_MIN_WORDS_OF_AFFIX = 3


class FormReader(Reader):
    """Gives each token's id, and then those of its affixes, which unknown words have too."""

    shape = (1 + len(AFFIXES),)

    def __init__(self, vocabulary: Vocabulary):
        super().__init__(vocabulary, "words")
        counts = Counter(chain.from_iterable(map(_affixes, vocabulary.tokens)))
        common = (affix for affix, count in counts.items() if count >= _MIN_WORDS_OF_AFFIX)
        self.affixes = Vocabulary([MARGIN, *common])

    def ids(self, tokens: np.ndarray) -> np.ndarray:
        words = self.respelled(tokens).ravel().tolist()
        affixes = self.affixes.ids(chain.from_iterable(map(_affixes, words)))
        columns = [self.vocabulary.ids(words)[:, None], affixes.reshape(-1, len(AFFIXES))]
        return np.hstack(columns).reshape(*tokens.shape, *self.shape)


def _affixes(word: str) -> list[str]:
    marked = MARGIN + word
    return [marked[start:][:size] for start, size in AFFIXES]
