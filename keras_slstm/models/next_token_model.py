"""What the two language models share: reading a text, and writing one."""

from collections.abc import Iterable
from itertools import count
from types import SimpleNamespace
from typing import Any, overload

import keras
import numpy as np
from keras import ops

from keras_slstm._arguments import require_not_negative, require_whole
from keras_slstm._engine.rows import padded_in_front
from keras_slstm._typing import Tensor
from keras_slstm.decoding import sample
from keras_slstm.models._network import Network
from keras_slstm.models._output_tokens import OutputTokens
from keras_slstm.models._plain_data import Field
from keras_slstm.models._preprocessors import ids_of_texts
from keras_slstm.models._pretrained_embedding import add_vectors
from keras_slstm.models.text_model import TextModel
from keras_slstm.models.token_objectives import token_metrics
from keras_slstm.text.pieces import Pieces
from keras_slstm.text.reading import Reader
from keras_slstm.text.splitting import separator, text_list
from keras_slstm.text.vocabulary import EMPTY_ID, END_ID, NEVER_WRITTEN, START_ID

_MAX_SEED = 2**31 - 1


class NextTokenNetwork(Network):
    """Scores the token after each of `[batch, steps]` ids."""

    def make_words(self, options: SimpleNamespace, feature_dim: int, tied: bool) -> None:
        self.words = OutputTokens(
            options.vocabulary,
            options.embedding_dim,
            feature_dim,
            tied,
            word_dropout=options.word_dropout,
            dtype=self.dtype_policy,
        )
        add_vectors(self.words, options, None)
        self.dropout = keras.layers.Dropout(options.dropout, dtype=self.dtype_policy)

    def readers(self) -> list[Reader]:
        return [Reader(self.words.ids, self._options.split)]

    def states_after(self, ids: Tensor) -> Any:
        """What the network remembers of `[batch, steps]` ids that are padded on the left."""
        raise NotImplementedError

    def step(self, ids: Tensor, states: Any) -> tuple[Tensor, Any]:
        """The logits and the states after one more id for each row."""
        raise NotImplementedError

    def compute_output_spec(self, ids: Tensor, training: bool = False) -> Tensor:
        return keras.KerasTensor((*ids.shape, self.words.size), self.variable_dtype)


class NextTokenModel(TextModel):
    """Takes `[batch, steps]` tokens, padded with `""`, and returns logits for each one's next."""

    def __init__(self, network: type[NextTokenNetwork], options: SimpleNamespace):
        fields = [Field("tokens", "string", (None,))]
        super().__init__(fields, network, options, scored="tokens", rounds=False)
        self.vocabulary = options.vocabulary

    @property
    def output_tokens(self) -> tuple[str, ...]:
        """The token of each logit: padding, unknown, start, end, and then the vocabulary."""
        return tuple(self._network.words.ids.by_id)

    @property
    def _reader(self) -> Reader:
        return self.preprocessor.readers["tokens"]

    def _default_metrics(self) -> list[keras.Metric]:
        return token_metrics()

    def _ids_of(self, text: str) -> np.ndarray:
        if not isinstance(text, str):
            raise TypeError(f"`text` must be one string. Received: {type(text).__name__}")
        tokens = np.array(self._reader.tokens(text_list([text]))[0], object)
        if not len(tokens):
            raise ValueError("`text` holds no tokens.")
        self._reader.require_same_cut(tokens)
        return self._reader.ids(tokens)

    @overload
    def generate(self, prompt: str = ..., *args: Any, **kwargs: Any) -> str: ...

    @overload
    def generate(self, prompt: list[str], *args: Any, **kwargs: Any) -> list[str]: ...

    def generate(
        self,
        prompt: str | Iterable[str] = "",
        max_length: int = 100,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        batch_size: int = 64,
    ) -> str | list[str]:
        """Returns the prompt followed by `max_length` new tokens; for a list of prompts, a list.

        Args:
            temperature: Divides the logits. Zero always takes the likeliest token.
            top_k: Draws from that many of the likeliest tokens.
            top_p: Draws from the fewest tokens whose probability reaches this share.
            seed: Makes the call repeatable.
        """
        require_whole(0, max_length=max_length, seed=seed or 0)
        require_whole(1, top_k=1 if top_k is None else top_k)
        require_not_negative(temperature=temperature)
        if top_p is not None and not 0 < top_p <= 1:
            raise ValueError(f"`top_p` must be in (0, 1]. Received: {top_p!r}")
        prompts = text_list([prompt] if isinstance(prompt, str) else prompt, "prompt")
        settings = int(max_length), np.float32(temperature), int(top_k or 0), np.float32(top_p or 1)
        # A different seed for each batch, so that equal prompts do not get equal endings.
        seeds = count(np.random.randint(_MAX_SEED) if seed is None else seed % _MAX_SEED, _MAX_SEED)

        def endings(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
            return self._run(self._drawn, ids, lengths, *settings, np.array(next(seeds), "int64"))

        drawn = self._in_batches(endings, ids_of_texts(prompts, self._reader), batch_size)
        texts = list(map(self._continued, prompts, drawn))
        return texts[0] if isinstance(prompt, str) else texts

    def _continued(self, start: str, ids: np.ndarray) -> str:
        split = self._reader.split
        if isinstance(split, Pieces):
            # Only the tokenizer knows whether the first new piece begins a word.
            before = split.split([start])[0]
            whole = split.joined([*before, *self._reader.vocabulary.by_id[ids]])
            return start + whole.removeprefix(split.joined(before))
        ending = self._reader.text(ids)
        needs_separator = start and ending and not start[-1].isspace()
        return start + (separator(split) if needs_separator else "") + ending

    def generate_in_graph(
        self,
        prompts: Tensor,
        max_length: Tensor = 100,
        temperature: Tensor = 1.0,
        top_k: Tensor = 0,
        top_p: Tensor = 1.0,
        seed: Tensor | None = None,
    ) -> Tensor:
        """In the graph: `string[batch]` prompts to their continuations, without the prompts.

        The options are those of `generate`, as numbers or scalar tensors, and are not checked.
        `top_k=0` keeps every token.
        """
        tokens = self._in_graph("tokens")
        from keras_slstm.tensorflow.strings import random_seed

        seed = random_seed() if seed is None else seed
        settings = max_length, temperature, top_k, top_p, seed
        ids, lengths = tokens.of_texts(prompts)
        drawn = self._drawn(ids, lengths, *settings)
        return tokens.texts(drawn, None)

    def _drawn(
        self,
        ids: Tensor,
        lengths: Tensor,
        max_length: Tensor,
        temperature: Tensor,
        top_k: Tensor,
        top_p: Tensor,
        seed: Tensor,
    ) -> Tensor:
        network = self._network
        ids = ops.pad(ids, [[0, 0], [1, 0]], constant_values=START_ID)
        # Padding goes on the left, so that every prompt ends in the last column.
        ids = padded_in_front(ids, lengths + 1)
        earlier = ops.pad(ids[:, :-1], [[0, 0], [1, 0]], constant_values=EMPTY_ID)
        return sample(
            network.step,
            ids[:, -1],
            network.states_after(earlier),
            max_length,
            seed,
            temperature,
            top_k,
            top_p,
            banned=(*NEVER_WRITTEN, END_ID),
        )
