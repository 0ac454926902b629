"""The names that a model's inputs and outputs have in an export."""

from typing import Any

import keras


def inputs_of(model: keras.Model) -> tuple[Any, dict[str, keras.KerasTensor]]:
    """The inputs as the model nests them, and the same by name."""
    if not getattr(model, "inputs", None):
        raise ValueError(
            "An export needs a built functional or Sequential model, whose inputs have "
            "names and types. Wrap this one: keras.Model(inputs, model(inputs))."
        )
    structure = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    return structure, _named(structure, [tensor.name for tensor in keras.tree.flatten(structure)])


def named_outputs(outputs: Any) -> dict[str, Any]:
    count = len(keras.tree.flatten(outputs))
    return _named(outputs, ["outputs"] if count == 1 else [f"outputs_{i}" for i in range(count)])


def _named(structure: Any, defaults: list[str]) -> dict[str, Any]:
    """Each leaf under the keys of the dicts that hold it, or under its default name."""
    return {
        "_".join(map(str, path)) if any(isinstance(key, str) for key in path) else default: leaf
        for (path, leaf), default in zip(
            keras.tree.flatten_with_path(structure), defaults, strict=True
        )
    }
