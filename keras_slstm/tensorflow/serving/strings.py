"""The signatures of the built-in models, which take strings and do the whole job in the graph."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from keras_slstm._typing import Tensor
from keras_slstm.models import Seq2Seq, SequenceClassifier, TreeClassifier
from keras_slstm.models.next_token_model import NextTokenModel
from keras_slstm.models.text_model import TextModel
from keras_slstm.serving.limits import ServingLimits
from keras_slstm.tensorflow.serving.brackets import Brackets
from keras_slstm.tensorflow.serving.groups import in_groups, like_sizes, shares_of
from keras_slstm.tensorflow.serving.parsing import Parsed
from keras_slstm.tensorflow.serving.rows import Rows
from keras_slstm.tensorflow.serving.signature import Signature

_USUAL_LENGTH, _USUAL_BEAM_WIDTH = 100, 4
# In bytes. Trees need no padding, so more of them go together, whatever their sizes.
_SHORT_TEXT, _TEXT_AT_ONCE, _BRACKETS_AT_ONCE = 128, 1 << 14, 1 << 17


def tree_classifier(model: TreeClassifier, limits: ServingLimits) -> dict[str, Signature]:
    arity = model.get_layer("tree_0").cell.arity

    def classify(trees: Tensor) -> dict[str, Tensor]:
        rows = Rows(trees)
        brackets = Brackets(_readable(rows, trees, limits)[0])
        inputs, faults = brackets.trees(), dict(brackets.faults())
        children = inputs["children"]
        too_many = f"the tree has more than max_nodes={limits.max_nodes} nodes"
        faults[too_many] = children.row_lengths() > limits.max_nodes
        if arity is not None:
            too_wide = f"a node has more than {arity} children; binarize the tree"
            faults[too_wide] = tf.reduce_any(children.row_lengths(axis=2) > arity, axis=1)
        return _classes(rows, model(rows.keep(inputs, faults), training=False)["root"], model)

    def explain(texts: Tensor) -> dict[str, Tensor]:
        parser, rows = model._parser(), Rows(texts)
        words = parser._in_graph("tokens").tokens(
            _readable(rows, texts, limits)[0], limits.max_tokens
        )
        counts = words.row_lengths()
        faults = {
            "the text holds no words": counts < 1,
            _too_many_tokens(limits): counts > limits.max_tokens,
            f"its tree has more than max_nodes={limits.max_nodes} nodes": (
                2 * counts - 1 > limits.max_nodes
            ),
        }
        parsed = Parsed(parser, rows.keep(words, faults))
        logits = model(parsed.inputs(), training=False)
        trees = parsed.brackets(tf.argmax(logits["nodes"].values, axis=1))
        return _classes(rows, logits["root"], model, trees=trees)

    signatures = {"serving_default": _signature(classify, trees="(0 word)")}
    if model.parser is not None:
        signatures["texts"] = _signature(explain, texts="a short text.")
    return signatures


def sequence_classifier(model: SequenceClassifier, limits: ServingLimits) -> dict[str, Signature]:
    def classify(texts: Tensor) -> dict[str, Tensor]:
        rows, (texts,) = _short_texts(model, limits, texts)
        return _classes(rows, model.logits_in_graph(texts), model)

    return {"serving_default": _signature(classify, texts="a")}


def language_model(model: NextTokenModel, limits: ServingLimits) -> dict[str, Signature]:
    def greedy(prompts: Tensor) -> dict[str, Tensor]:
        rows, (prompts,) = _short_texts(model, limits, prompts)
        length = min(_USUAL_LENGTH, limits.max_length)
        return rows.answer(continuations=model.generate_in_graph(prompts, length, 0.0, seed=0))

    ranges = {
        "max_length": (0, limits.max_length),
        "temperature": (0.0, 1000),
        "top_k": (0, tf.int32.max),
        "top_p": (0.0, 1),
        "seed": (0, tf.int32.max),
    }
    method = model.generate_in_graph
    return {
        "serving_default": _signature(greedy, prompts="a"),
        "with_options": _with_options(model, method, limits, ranges, "prompts", "continuations"),
    }


def seq2seq(model: Seq2Seq, limits: ServingLimits) -> dict[str, Signature]:
    def usual(texts: Tensor) -> dict[str, Tensor]:
        rows, (texts,) = _short_texts(model, limits, texts)
        lengths = tf.minimum(model.usual_max_length(model.count_tokens(texts)), limits.max_length)
        width = min(_USUAL_BEAM_WIDTH, limits.max_beam_width)
        return rows.answer(translations=model.translate_in_graph(texts, width, max_length=lengths))

    ranges = {
        "max_length": (0, limits.max_length),
        "beam_width": (1, limits.max_beam_width),
        "length_penalty": (0.0, 10),
    }
    method = model.translate_in_graph
    return {
        "serving_default": _signature(usual, texts="a"),
        "with_options": _with_options(model, method, limits, ranges, "texts", "translations"),
    }


def _signature(function: Callable, **row: Any) -> Signature:
    """Takes values such as `row` for each row, and works on a bounded share of them at a time."""
    whole, strings = Signature.of_scalars(function, **row), next(iter(row))

    def answer(request: dict[str, Tensor]) -> dict[str, Tensor]:
        sizes = tf.strings.length(request[strings])
        if strings == "trees":
            return in_groups(whole.function, request, [shares_of(sizes, _BRACKETS_AT_ONCE)])
        return in_groups(whole.function, request, like_sizes(sizes, _SHORT_TEXT, _TEXT_AT_ONCE))

    return whole._replace(function=answer)


def _with_options(
    model: TextModel,
    method: Callable,
    limits: ServingLimits,
    ranges: Mapping[str, tuple[float, float]],
    input_name: str,
    output_name: str,
) -> Signature:
    """Takes each option for each row. An option has the type of the low end of its range."""

    def decode(**options: Tensor) -> dict[str, Tensor]:
        rows, (texts, options) = _short_texts(model, limits, options.pop(input_name), options)
        # Written so that NaN is out of range.
        faults = {
            f"{name} must be from {low:g} to {high}": ~(
                (options[name] >= low) & (options[name] <= high)
            )
            for name, (low, high) in ranges.items()
        }
        # Each row is decoded alone, as it has its own options and its own random numbers.
        results = tf.map_fn(
            lambda row: method(row[0][None], **row[1])[0],
            rows.keep((texts, options), faults),
            fn_output_signature=tf.TensorSpec([], tf.string),
        )
        return rows.answer(**{output_name: results})

    example = {name: low for name, (low, _) in ranges.items()} | {"max_length": 1}
    return _signature(decode, **{input_name: "a"}, **example)


def _readable(rows: Rows, texts: Tensor, limits: ServingLimits, *beside: Any) -> tuple:
    too_long = tf.strings.length(texts) > limits.max_bytes
    short = tf.where(too_long, "", texts)
    faults = {
        f"the text has more than max_bytes={limits.max_bytes} bytes": too_long,
        "the text is not UTF-8": tf.not_equal(
            tf.strings.unicode_transcode(short, "UTF-8", "UTF-8"), short
        ),
    }
    return rows.keep((short, *beside), faults)


def _short_texts(
    model: TextModel, limits: ServingLimits, texts: Tensor, *beside: Any
) -> tuple[Rows, tuple]:
    rows = Rows(texts)
    values = _readable(rows, texts, limits, *beside)
    too_long = model._count_tokens(values[0], limits.max_tokens) > limits.max_tokens
    return rows, rows.keep(values, {_too_many_tokens(limits): too_long})


def _too_many_tokens(limits: ServingLimits) -> str:
    return f"the text has more than max_tokens={limits.max_tokens} tokens"


def _classes(rows: Rows, logits: Tensor, model: Any, **more: Tensor) -> dict[str, Tensor]:
    classes = tf.argmax(logits, axis=1, output_type=tf.int32)
    outputs = {"classes": classes, "probabilities": tf.nn.softmax(tf.cast(logits, tf.float32))}
    if model.class_names:
        outputs["class_names"] = tf.gather(model.class_names, classes)
    return rows.answer(**outputs, **more)
