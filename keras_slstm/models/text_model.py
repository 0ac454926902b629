"""What the models of text share."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.sizes import rounded_up, width_for
from keras_slstm._typing import Tensor
from keras_slstm.datasets.ragged import Ragged
from keras_slstm.models._batching import like_lengths
from keras_slstm.models._built_in import BuiltInModel
from keras_slstm.models._network import NETWORK, Network
from keras_slstm.models._plain_data import Field
from keras_slstm.models._preprocessors import TextPreprocessor
from keras_slstm.text.pieces import Pieces
from keras_slstm.text.vocabulary import EMPTY_ID
from keras_slstm.training import NodeAccuracy, NodeCrossentropy


class TextModel(BuiltInModel):
    """A preprocessor and a network on its ids, with a default loss and gradient clipping.

    Args:
        options: The subclass's arguments, with `clip_norm` among them.
        padding: Arguments of `TextPreprocessor`.
    """

    preprocessor: TextPreprocessor

    def __init__(
        self, fields: list[Field], kind: type[Network], options: SimpleNamespace, **padding: Any
    ):
        if options.clip_norm is not None and not options.clip_norm > 0:
            raise ValueError(
                f"`clip_norm` must be positive or None. Received: {options.clip_norm!r}"
            )
        network = kind(**{**vars(options), "name": NETWORK})
        vars(options).update(vars(network._options))
        names = [field.name for field in fields]
        readers = dict(zip(names, network.readers(), strict=True))
        if backend.has_ragged:
            from keras_slstm.tensorflow.strings import in_the_graph

            inputs = [field.declared() for field in fields]
            ids = [
                in_the_graph(readers[field.name], not field.shape, f"{field.name}_ids")(strings)
                for field, strings in zip(fields, inputs, strict=True)
            ]
        else:
            inputs = ids = [
                Field(name, "int32", (None, *readers[name].shape)).declared() for name in names
            ]

        def nested(parts: list) -> Any:
            return dict(zip(names, parts, strict=True)) if len(parts) > 1 else parts[0]

        preprocessor = TextPreprocessor(readers, **padding)
        super().__init__(
            nested(inputs), network(nested(ids)), options, nested(fields), preprocessor
        )
        self.clip_norm = options.clip_norm

    @property
    def split(self) -> Any:
        """How the model cuts text, as its argument of that name says."""
        splits = [reader.split for reader in self.preprocessor.readers.values()]
        given = [split.tokenizer if isinstance(split, Pieces) else split for split in splits]
        return given[0] if given[0] == given[-1] else tuple(given)

    @property
    def _network(self) -> Any:
        return self.get_layer(NETWORK)

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        **kwargs: Any,
    ) -> None:
        """As in Keras, with a default loss and metrics."""
        loss = NodeCrossentropy() if loss is None else loss
        metrics = self._default_metrics() if metrics is None else metrics
        super().compile(optimizer, loss, loss_weights, metrics, **kwargs)

    def _default_metrics(self) -> list[keras.Metric]:
        return [NodeAccuracy("accuracy")]

    def count_tokens(self, texts: Tensor) -> Tensor:
        """In the graph: the int32 number of tokens in each of `string[batch]` texts."""
        return self._count_tokens(texts, None)

    def _count_tokens(self, texts: Tensor, most: int | None) -> Tensor:
        """Past `most`, the count is only sure to be more than that."""
        first, *_ = self.preprocessor.readers
        return ops.cast(self._in_graph(first).tokens(texts, most).row_lengths(), "int32")

    def _in_graph(self, name: str) -> Any:
        """The `TokenIds` of an input."""
        backend.require_tensorflow("A tensor of strings")
        return self.get_layer(f"{name}_ids")

    def _in_batches(
        self, answer: Callable[[np.ndarray, np.ndarray], Any], ids: Ragged, batch_size: int
    ) -> list:
        """Each row's part of `answer(padded ids, lengths)`."""
        results: list = [None] * len(ids)
        for rows in like_lengths(ids.row_lengths(), batch_size):
            # With static shapes, rows are repeated to one of a few numbers.
            size = rounded_up(len(rows), 1) if backend.has_static_shapes else len(rows)
            batch = ids[np.resize(rows, size)]
            padded = batch.padded(EMPTY_ID, width_for(batch.longest()))
            answers = answer(padded, batch.row_lengths().astype("int32"))
            for row, found in zip(rows, answers, strict=False):
                results[row] = found
        return results
