"""A classifier of whole trees and of their nodes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, overload

import keras
import numpy as np
from keras import ops

from keras_slstm._arguments import checked_class_names, require_whole
from keras_slstm._backend import backend
from keras_slstm._engine.forest import read_forest
from keras_slstm._engine.nodes import is_packed
from keras_slstm._engine.rows import as_rows, take
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Tensor
from keras_slstm.datasets.further_inputs import add_features
from keras_slstm.datasets.labels import UNLABELLED
from keras_slstm.datasets.ragged import rows_of
from keras_slstm.datasets.tensors import checked_trees, padded_inputs, ragged_inputs
from keras_slstm.layers import NodeWise, TreeRoot
from keras_slstm.layers.tree_root import root_rows
from keras_slstm.models._built_in import BuiltInModel
from keras_slstm.models._from_options import arguments
from keras_slstm.models._on_ids import ExportedOnIds
from keras_slstm.models._plain_data import Field
from keras_slstm.models._preprocessors import TreePreprocessor, for_outputs
from keras_slstm.models.tree_encoder import TreeEncoder
from keras_slstm.models.tree_parser import TreeParser
from keras_slstm.pretrained import WordVectors
from keras_slstm.training import NodeAccuracy, NodeCrossentropy
from keras_slstm.tree_cells import TreeCell
from keras_slstm.trees import Tree
from keras_slstm.trees.prediction import Prediction

_OUTPUTS = ("nodes", "root")
# So a table of leaves costs at most a few batches' time and memory.
_WORDS_A_NODE = 4


@serializable
class TreeClassifier(ExportedOnIds, BuiltInModel):
    """Embeds a tree's tokens, runs a tree cell over it, and scores each node.

    It trains on a `tree_dataset` with any kind of labels, or on a list of trees with a class for
    each. `compile` needs only an optimizer.

    Args:
        vocabulary: The known tokens.
        num_classes: The number of classes, at least two.
        class_names: A name for each class.
        feature_dim: The width of a further input, `"features"`, with a vector for each node.
        dtype: The dtype policy of every layer, the cell too. The logits keep full precision.
        parser: A trained `TreeParser`, for typed text. The model keeps a frozen copy.
        respell: Whether a word that `vocabulary` lacks is tried in its Penn spelling and in lower
            case, as it always is with a `parser`. Over lower-cased words, this ignores case.
        cell, embedding_dim, dropout, word_dropout, num_layers, bidirectional, vectors,
            train_vectors, subword_buckets: As for `TreeEncoder`, which the model holds as
            `tree_encoder`.

    Call arguments:
        inputs: A dict of `"tokens"`, `[batch, nodes]`, and `"children"`, `[batch, nodes, k]`.

    Returns:
        A dict of logits: `"root"`, `[batch, classes]`, and `"nodes"`, `[batch, nodes, classes]`.

    Examples:
        >>> lines = ["(0 (1 not) (1 good))", "(1 (1 not) (0 bad))"]
        >>> trees = list(map(ks.Tree.from_brackets, lines))
        >>> model = ks.TreeClassifier(["not", "good", "bad"], 2, ks.SLSTMCell(8), embedding_dim=8)
        >>> batches = ks.tree_dataset(trees * 100, shuffle=True)
        >>> model.compile(ks.LazyAdam(0.05))
        >>> history = model.fit(batches, epochs=8, shuffle=False, verbose=0)
        >>> model.classify(trees).tolist()
        [0, 1]
    """

    def __init__(
        self,
        vocabulary: Iterable[str],
        num_classes: int,
        cell: TreeCell | None = None,
        embedding_dim: int = 300,
        dropout: float = 0.3,
        word_dropout: float = 0.05,
        num_layers: int = 1,
        bidirectional: bool = False,
        class_names: Sequence[str] | None = None,
        vectors: WordVectors | None = None,
        feature_dim: int = 0,
        subword_buckets: int = 0,
        name: str | None = None,
        trainable: bool = True,
        dtype: Any = None,
        parser: TreeParser | None = None,
        train_vectors: bool = False,
        respell: bool = False,
    ):
        class_names = checked_class_names(class_names, num_classes)
        parser = None if parser is None else _frozen_copy(parser, cell, feature_dim)
        options = arguments(locals())
        own = ("num_classes", "class_names", "parser", "respell", "name", "trainable")
        shared = {key: value for key, value in vars(options).items() if key not in own}
        encoder = TreeEncoder(**shared, respell=respell or parser is not None, name="tree_encoder")
        vars(options).update({key: getattr(encoder._options, key) for key in shared})

        fields = {
            "tokens": Field("tokens", "string", (None,), ragged=True),
            "children": Field("children", "int32", (None, None), ragged=True),
        }
        if feature_dim:
            shape, precision = (None, feature_dim), encoder.variable_dtype
            fields["features"] = Field("features", precision, shape, ragged=backend.has_ragged)
        preprocessor = TreePreprocessor(encoder.reader.words, bool(feature_dim))
        inputs: Any = fields if backend.has_ragged else fields | preprocessor.fields()
        inputs = keras.tree.map_structure(Field.declared, inputs)
        full = "float64" if options.dtype == "float64" else "float32"
        nodes = NodeWise(keras.layers.Dense(num_classes, dtype=full), name="nodes")(
            encoder(**inputs)
        )
        root = TreeRoot(name="root", dtype=full)(nodes, inputs["children"])

        super().__init__(inputs, {"nodes": nodes, "root": root}, options, fields, preprocessor)
        self.tree_encoder = encoder
        if options.dtype is not None:
            # By this Keras decides whether to scale the loss.
            self.dtype_policy = options.dtype
        self.vocabulary, self.num_classes = encoder.vocabulary, num_classes
        self.class_names, self.parser = class_names, parser

    @property
    def trainable(self) -> bool:
        return super().trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        keras.Layer.trainable.fset(self, value)
        if getattr(self, "parser", None) is not None:
            self._parser().trainable = False

    def with_parser(self, parser: TreeParser) -> Self:
        """Returns a copy of this model, not yet compiled, that holds `parser`."""
        model = type(self).from_config({**self.get_config(), "parser": parser})
        for own, other in zip(self.layers, model.layers, strict=True):
            other.set_weights(own.get_weights())
        return model

    @property
    def layers(self) -> list[keras.Layer]:
        """The encoder's parts stand in its place, where `get_layer` and weights files look."""
        return [part for layer in super().layers for part in getattr(layer, "parts", [layer])]

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        **kwargs: Any,
    ) -> None:
        """As in Keras. By default each output has `NodeCrossentropy` and `NodeAccuracy`."""
        if loss is None:
            loss = {output: NodeCrossentropy() for output in _OUTPUTS}
        if metrics is None:
            metrics = {output: [NodeAccuracy("accuracy")] for output in _OUTPUTS}
        super().compile(optimizer, loss, loss_weights, metrics, **kwargs)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        labels, weights = self._for_both(x, y, sample_weight)
        return super().compute_loss(x, labels, y_pred, weights, training)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Config:
        labels, weights = self._for_both(x, y, sample_weight)
        logs = super().compute_metrics(x, labels, y_pred, weights)
        if "nodes" in _named(y):
            return logs
        return {name: value for name, value in logs.items() if not name.startswith("nodes_")}

    def _get_metrics_result_or_logs(self, logs: Config) -> Config:
        """With the nodes' logs left out, Keras would report the first replica's figures alone."""
        results = self.get_metrics_result()
        return {name: results.get(name, value) for name, value in logs.items()}

    def classify(
        self, trees: Iterable[Tree | str], batch_size: int = 256, features: Any = None
    ) -> np.ndarray:
        """Returns the class id of each tree, given as a `Tree` or in brackets.

        A model with a `feature_dim` also needs `features`: a `[nodes, dim]` array for each tree.
        """
        return self.probabilities(trees, batch_size, features).argmax(axis=1)

    def probabilities(
        self, trees: Iterable[Tree | str], batch_size: int = 256, features: Any = None
    ) -> np.ndarray:
        """Returns `[trees, classes]` probabilities, for the arguments of `classify`."""
        if isinstance(trees, Tree | str):
            raise TypeError("Expected a list of trees. For one, pass `[tree]`.")
        parsed = [_from_brackets(tree) if isinstance(tree, str) else tree for tree in trees]
        found = [rows for rows, _ in self._in_batches(self._of_roots, parsed, batch_size, features)]
        return np.concatenate([np.zeros((0, self.num_classes), "float32"), *found])

    def classify_texts(self, texts: Iterable[str], batch_size: int = 256) -> np.ndarray:
        """Returns the class id of each text, as people type it. The model needs a `parser`."""
        return self.classify(self._parser().parse(texts, batch_size), batch_size)

    @overload
    def explain(self, texts: str | Tree, batch_size: int = ...) -> Tree: ...

    @overload
    def explain(self, texts: list, batch_size: int = ...) -> list[Tree]: ...

    def explain(self, texts: Any, batch_size: int = 256) -> Tree | list[Tree]:
        """Returns the parse of a typed text, with each node labelled by its predicted class.

        A label is a class id with the attributes `confidence` and `name`, which `plot` shows. A
        `Tree` needs no parser, and a list of texts or of trees gives a list.
        """
        is_one = isinstance(texts, str | Tree)
        trees = [texts] if is_one else list(texts)
        if not all(isinstance(tree, Tree) for tree in trees):
            trees = self._parser().parse(trees, batch_size)
        names = self.class_names or [None] * self.num_classes
        labels = (
            Prediction.of(best, row[best], names[best])
            for rows, count in self._in_batches(self._of_nodes, trees, batch_size)
            for row, best in zip(rows[:count], rows.argmax(axis=1).tolist(), strict=False)
        )
        explained = [tree.with_labels([next(labels) for _ in tree.tokens]) for tree in trees]
        return explained[0] if is_one else explained

    def input_ids(
        self, trees: Iterable[Tree], features: Any = None, max_nodes: int | None = None
    ) -> dict[str, np.ndarray]:
        """Returns the padded inputs of an export to ONNX or LiteRT.

        Args:
            features: As for `classify`.
            max_nodes: The width to pad to, for an export with fixed sizes.
        """
        inputs = _inputs_of(trees, features)
        tokens = inputs.pop("tokens")
        if max_nodes is not None and tokens.longest() > max_nodes:
            raise ValueError(f"A tree has {tokens.longest()} nodes, and max_nodes is {max_nodes}.")
        words = self.tree_encoder.reader.words(tokens.values)
        flat = {name: words.pop(name) for name in ("groups", "owners") if name in words}
        inputs |= {name: tokens.with_values(ids) for name, ids in words.items()}
        return padded_inputs(inputs, max_nodes or tokens.longest(), has_pieces=False) | flat

    def _example_ids(self) -> dict[str, np.ndarray]:
        dim = self._options.feature_dim
        return self.input_ids([Tree(["a"], [[]])], [np.zeros((1, dim))] if dim else None)

    def _of_ids(self, inputs: Config) -> Config:
        words = dict(inputs)
        children, features = words.pop("children"), words.pop("features", None)
        nodes = self.get_layer("nodes")(self.tree_encoder(words, children, features))
        return {"nodes": nodes, "root": self.get_layer("root")(nodes, children)}

    def _parser(self) -> TreeParser:
        if self.parser is None:
            raise ValueError(
                "Typed text needs a parser: give TreeClassifier a trained `parser`, or use "
                "`with_parser`. For trees, or text in brackets, use `classify`."
            )
        return self.parser

    def _in_batches(
        self, method: Callable, trees: list[Tree], batch_size: int, features: Any = None
    ) -> Iterator[tuple[np.ndarray, int]]:
        """`method` of each packed batch, and that batch's number of nodes."""
        require_whole(1, batch_size=batch_size)
        inputs = _inputs_of(trees, features if trees else None)
        for start in range(0, len(trees), batch_size):
            rows = np.arange(start, min(start + batch_size, len(trees)))
            batch = inputs if len(rows) == len(trees) else rows_of(inputs, rows)
            count = len(batch["tokens"].values)
            yield self._run(method, self.preprocessor(batch).x, self._leaf_table(count)), count

    def _leaf_table(self, nodes: int) -> list[Tensor]:
        """Every word's leaf, or nothing for a batch that is too small to be worth them."""
        encoder = self.tree_encoder
        pays = backend.replaces_values and len(self.vocabulary) <= _WORDS_A_NODE * nodes
        if pays and not self.run_eagerly and encoder._has_leaves_by_word():
            return self._remembered(encoder._leaves_by_word)
        return []

    def _encoded(self, inputs: Config, leaves: list[Tensor]) -> Tensor:
        if not leaves:
            return self.tree_encoder(**inputs, training=False)
        return self.tree_encoder._encode(
            inputs["tokens"], inputs["children"], None, None, False, leaves
        )

    def _of_roots(self, inputs: Config, leaves: list[Tensor]) -> Tensor:
        outputs = root_rows(self._encoded(inputs, leaves), inputs["children"])
        return ops.softmax(self.get_layer("nodes").layer(outputs))

    def _of_nodes(self, inputs: Config, leaves: list[Tensor]) -> Tensor:
        return ops.softmax(self.get_layer("nodes").layer(as_rows(self._encoded(inputs, leaves))))

    def _arrays(self, x: Any, y: Any = None, sample_weight: Any = None) -> tuple[Any, Any, Any]:
        if isinstance(x, list | tuple) and any(isinstance(item, Tree) for item in x):
            x = _inputs_of(x)
        return super()._arrays(x, y, sample_weight)

    def _from_ids(self, inputs: Any) -> Any:
        tokens = inputs.get("tokens") if isinstance(inputs, dict) else None
        if tokens is None or not keras.backend.is_int_dtype(tokens.dtype):
            return inputs
        return {**inputs, "tokens": self.tree_encoder.reader.in_graph.trained.words(tokens)}

    def _for_both(self, inputs: Config, labels: Any, weights: Any) -> tuple[Config, Any]:
        """Labels and sample weights for both outputs, from those for either."""
        both, children = dict(_named(labels)), inputs["children"]
        if "root" not in both:
            both["root"] = root_rows(both["nodes"], children)
            if all(self._node_losses()):
                # Among nodes, −1.0 is unlabelled too. Their own loss refuses any fraction.
                both["root"] = ops.cast(both["root"], "int32")
        like = inputs["tokens"]["ids"] if is_packed(children) else inputs["tokens"]
        if "nodes" not in both:
            rows = like.values if backend.is_ragged(like) else like
            blank = ops.full(ops.shape(rows), UNLABELLED, "int32")
            both["nodes"] = like.with_values(blank) if backend.is_ragged(like) else blank
        if weights is None or isinstance(weights, list | tuple):
            return both, weights
        named = dict(for_outputs(weights))
        if "root" not in named:
            # A root has its node's weight.
            named["root"] = root_rows(named["nodes"], children)
        elif "nodes" not in named and is_packed(children):
            per_node = take(ops.reshape(named["root"], [-1]), read_forest(children).nodes.trees)
            named["nodes"] = ops.reshape(per_node, ops.shape(like))
        return both, {"nodes": named["root"], **named}


def _inputs_of(trees: Iterable[Tree], features: Any = None) -> Config:
    inputs = ragged_inputs(list(checked_trees(trees)))
    if features is not None:
        add_features(inputs, {"features": features})
    return inputs


def _frozen_copy(parser: TreeParser, cell: TreeCell | None, feature_dim: int) -> TreeParser:
    if not isinstance(parser, TreeParser):
        raise TypeError(f"`parser` must be a TreeParser. Received: {parser!r}")
    if feature_dim or getattr(cell, "arity", None) == 1:
        raise ValueError(
            "A parser gives binary trees without features, so the model can have neither a "
            "`feature_dim` nor a cell with an arity of 1."
        )
    copy = TreeParser.from_config({**parser.get_config(), "name": "parser"})
    copy.set_weights(parser.get_weights())
    copy.trainable = False
    return copy


def _from_brackets(text: str) -> Tree:
    try:
        return Tree.from_brackets(text)
    except ValueError as error:
        if "(" in text[:80].lstrip()[:2]:
            raise
        raise ValueError(f"{error}; for typed text, use `classify_texts`") from None


def _named(labels: Any) -> dict[str, Tensor]:
    if labels is None:
        raise ValueError("TreeClassifier needs labels: give `tree_dataset` `labels` or `targets`.")
    return for_outputs(labels)
