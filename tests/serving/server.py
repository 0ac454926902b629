"""What stands in for TensorFlow Serving: its loader, its JSON rules and its batcher.

`LOADER_FOLDER` names the folder of another TensorFlow, whose libraries then load the exports.
"""

import io
import json
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

JSON_TYPES = {"string": (str,), "int32": (int,), "int64": (int,), "float32": (int, float)}


class Run(NamedTuple):
    answers: list
    seconds: list
    memory: list
    peak: int


class Server:
    def __init__(self, path):
        self.path = Path(path)
        saved = saved_model_pb2.SavedModel.FromString((self.path / "saved_model.pb").read_bytes())
        (self.meta_graph,) = saved.meta_graphs
        self.signatures = self.meta_graph.signature_def

    def ask(self, *requests, signature="serving_default"):
        """For each request, its outputs by name, or the text of its error."""
        return self.run([(signature, request) for request in requests]).answers

    def run(self, requests, threads=1, max_bytes=None):
        job = str(self.path), [self._feeds(*request) for request in requests], threads
        command = [sys.executable, Path(__file__).with_name("c_session.py")]
        if max_bytes:
            command = ["prlimit", f"--data={max_bytes}", *command]
        done = subprocess.run(command, input=pickle.dumps(job), capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode(errors="replace")[-3000:]
        stream, results, memory = io.BytesIO(done.stdout), [], []
        while stream.tell() < len(done.stdout):
            part, used, peak = pickle.load(stream)
            results, memory = results + part, [*memory, used]
        return Run(*map(list, zip(*results, strict=True)), memory, peak)

    def _feeds(self, name, request):
        signature = self.signatures[name]
        assert set(request) == set(signature.inputs)
        feeds = {
            info.name: tf.constant(request[key], tf.as_dtype(info.dtype)).numpy()
            for key, info in signature.inputs.items()
        }
        assert len({len(array) for array in feeds.values()}) == 1, "the batcher needs one size"
        return feeds, {key: info.name for key, info in signature.outputs.items()}

    def parse(self, body):
        """A REST body as `(signature, inputs)`, by the rules of the predict API."""
        body = json.loads(body)
        name = body.pop("signature_name", "serving_default")
        assert name in self.signatures
        expected = self.signatures[name].inputs
        ((form, value),) = body.items()
        assert form in ("instances", "inputs")
        if form == "instances" and isinstance(value[0], dict):
            assert all(set(instance) == set(expected) for instance in value)
            value = {key: [instance[key] for instance in value] for key in expected}
        elif not isinstance(value, dict):
            (only,) = expected
            value = {only: value}
        assert set(value) == set(expected)
        for key, info in expected.items():
            entries = np.array(value[key], object)
            assert tf.TensorShape(info.tensor_shape).is_compatible_with(entries.shape)
            assert entries.size
            assert all(type(x) in JSON_TYPES[tf.as_dtype(info.dtype).name] for x in entries.flat)
        return name, value

    def warm_up_requests(self):
        from tensorflow_serving.apis import prediction_log_pb2

        file = self.path / "assets.extra" / "tf_serving_warmup_requests"
        for record in tf.data.TFRecordDataset(str(file)).as_numpy_iterator():
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            inputs = {key: tf.make_ndarray(value) for key, value in request.inputs.items()}
            yield request.model_spec.signature_name, inputs

    def unservable_ops(self):
        """Anything that needs XLA or Python. The loader itself refuses an op that it lacks."""
        graph = self.meta_graph.graph_def
        nodes = [
            *graph.node,
            *(n for function in graph.library.function for n in function.node_def),
        ]
        found = [node.op for node in nodes if "PyFunc" in node.op or node.op.startswith("Xla")]
        for owner in [*nodes, *graph.library.function]:
            found += [key for key, value in owner.attr.items() if "Xla" in key and value.b]
        return found


def batched(requests):
    """Joins requests as `pad_variable_length_inputs` does: padding with each one's first value."""
    joined = {}
    for key in requests[0]:
        arrays = [np.array(request[key], object) for request in requests]
        target = np.max([array.shape for array in arrays], axis=0)
        padded = [
            np.pad(
                a, [(0, 0), *((0, n) for n in (target - a.shape)[1:])], constant_values=a.flat[0]
            )
            for a in arrays
        ]
        joined[key] = np.concatenate(padded).tolist()
    return joined
