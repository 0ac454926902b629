"""Writing a model as the next version in a folder that TensorFlow Serving watches."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import keras

from keras_slstm.models import Seq2Seq, SequenceClassifier, TreeClassifier
from keras_slstm.models.next_token_model import NextTokenModel
from keras_slstm.serving.limits import ServingLimits
from keras_slstm.tensorflow.serving import strings
from keras_slstm.tensorflow.serving.padded import padded_signature
from keras_slstm.tensorflow.serving.signature import Signature
from keras_slstm.tensorflow.serving.warm_up import write_warm_up

# When it splits a request, the server joins the parts' outputs without comparing their widths.
_BATCHING = """\
max_batch_size { value: 256 }
batch_timeout_micros { value: 1000 }
max_enqueued_batches { value: 16 }
pad_variable_length_inputs: true
enable_large_batch_splitting { value: false }
"""
_TEXT_MODELS: dict[type, Callable] = {
    SequenceClassifier: strings.sequence_classifier,
    NextTokenModel: strings.language_model,
    Seq2Seq: strings.seq2seq,
}


def write_version(model: keras.Model, path: str | os.PathLike[str], limits: ServingLimits) -> Path:
    if "://" in os.fspath(path):
        raise ValueError(f"`path` must be a local folder; copy versions on from there: {path}")
    folder = Path(path)
    if (folder / "saved_model.pb").exists():
        raise ValueError(f"{folder} is itself an export. Name the folder that holds the versions.")
    signatures = _signatures(model, limits)
    archive = keras.export.ExportArchive()
    archive.track(model)
    for name, signature in signatures.items():
        # A server refuses a version whose warm-up fails, so that is found out here.
        archive.add_endpoint(name, signature.answer, [signature.specs])(signature.example)

    folder.mkdir(parents=True, exist_ok=True)
    # A server ignores a folder whose name is not a number.
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
        draft = Path(scratch, "model")
        archive.write_out(str(draft), verbose=False)
        write_warm_up(draft, signatures)
        (draft / "batching_params.pbtxt").write_text(_BATCHING)
        return _publish(draft, folder)


def _signatures(model: keras.Model, limits: ServingLimits) -> dict[str, Signature]:
    for kind, signatures_of in _TEXT_MODELS.items():
        if isinstance(model, kind):
            return signatures_of(model, limits)
    padded = padded_signature(model, limits)
    if isinstance(model, TreeClassifier) and "features" not in padded.specs:
        return {**strings.tree_classifier(model, limits), "padded": padded}
    return {"serving_default": padded, "padded": padded}


def _publish(draft: Path, folder: Path) -> Path:
    while True:
        taken = [int(entry.name) for entry in folder.iterdir() if entry.name.isdecimal()]
        version = folder / str(max(taken, default=0) + 1)
        try:
            return draft.rename(version)
        except OSError:
            # Another export may have taken the number just now. A rename never replaces its files.
            if not version.exists():
                raise
