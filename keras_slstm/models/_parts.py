"""What users may change in a model's layers after making it: freezing, quantizing and LoRA.

A built-in model is saved as its arguments, so these changes are saved beside them.
"""

from collections.abc import Iterator

import keras

from keras_slstm._typing import Config


def parts_of(owner: keras.Layer, path: str = "") -> Iterator[tuple[str, keras.Layer, keras.Layer]]:
    """Each layer below `owner`, after its own owner: its path, itself, and that owner."""
    if isinstance(owner, keras.Model):
        # The names of a Sequential's layers differ from one process to the next.
        numbered = isinstance(owner, keras.Sequential)
        named = {str(i) if numbered else layer.name: layer for i, layer in enumerate(owner.layers)}
    else:
        named = {
            "/".join(map(str, (name, *place))): leaf
            for name, value in vars(owner).items()
            # Keras keeps lists of its own under private names.
            if isinstance(value, keras.Layer) or not name.startswith(("_", "vocabulary"))
            for place, leaf in keras.tree.flatten_with_path(value)
        }
    for name, part in named.items():
        if isinstance(part, keras.Layer):
            yield path + name, part, owner
            yield from parts_of(part, f"{path}{name}/")


def build_weightless_parts(owner: keras.Layer) -> None:
    """A layer such as `Dropout` builds at its first call, and Keras cannot quantize before."""
    for _, part, _ in parts_of(owner):
        if type(part) in (keras.layers.Dropout, keras.layers.Identity):
            part.built = True


def changes_to(owner: keras.Layer) -> Config:
    """An entry for `owner`'s config, or none if its parts are as they were made."""
    changes = {path: _changes(part, above) for path, part, above in parts_of(owner)}
    changes = {path: change for path, change in changes.items() if change}
    return {"parts": changes} if changes else {}


def _changes(part: keras.Layer, owner: keras.Layer) -> Config:
    changes: Config = {}
    if part.trainable != owner.trainable:
        changes["trainable"] = part.trainable
    if part.quantization_mode:
        changes["quantize"] = {"mode": part.quantization_mode}
        if config := getattr(part, "quantization_config", None):
            changes["quantize"]["config"] = keras.saving.serialize_keras_object(config)
    if getattr(part, "lora_enabled", False):
        changes["lora"] = {"rank": part.lora_rank, "lora_alpha": part.lora_alpha}
    return changes


def apply_changes(owner: keras.Layer, changes: Config) -> None:
    for path, part, _ in list(parts_of(owner)):
        change = changes.get(path, {})
        if "trainable" in change:
            part.trainable = change["trainable"]
        if "quantize" in change and not part.quantization_mode:
            part.quantize(**keras.saving.deserialize_keras_object(change["quantize"]))
        if "lora" in change and not part.lora_enabled:
            part.enable_lora(**change["lora"])
