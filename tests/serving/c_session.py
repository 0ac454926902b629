"""Runs a SavedModel as stock TensorFlow Serving does: in the C++ loader, with XLA turned off.

This file runs as a script, in a process that imports neither TensorFlow's Python package, Keras
nor this library. It reads a pickled job and writes the pickled answers.
"""

import ctypes as c
import os
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np

POINTER = c.c_void_p
TYPES = {1: "float32", 2: "float64", 3: "int32", 9: "int64", 10: "bool", 7: "object"}
STRING, STRING_BYTES, INVALID_ARGUMENT = 7, 24, 3
folder = Path(os.environ.get("LOADER_FOLDER") or Path(find_spec("tensorflow").origin).parent)
c.CDLL(str(folder / "libtensorflow_framework.so.2"), c.RTLD_GLOBAL)
library = c.CDLL(str(folder / "libtensorflow_cc.so.2"), c.RTLD_GLOBAL)


class Output(c.Structure):
    _fields_ = (("operation", POINTER), ("index", c.c_int))


def call(name, *arguments, returns=POINTER):
    function = library[name]
    function.restype = returns
    # Every integer here is an address or a size, so each goes at full width.
    return function(*[POINTER(a) if isinstance(a, int) else a for a in arguments])


def to_tensor(array):
    kind = next(code for code, name in TYPES.items() if name == array.dtype.name)
    size = array.size * STRING_BYTES if kind == STRING else array.nbytes
    tensor = call(
        "TF_AllocateTensor", kind, (c.c_int64 * array.ndim)(*array.shape), array.ndim, size
    )
    data = call("TF_TensorData", tensor)
    if kind != STRING:
        c.memmove(data, array.tobytes(), size)
    for index, text in enumerate(array.flat if kind == STRING else ()):
        call("TF_StringInit", data + index * STRING_BYTES)
        call("TF_StringCopy", data + index * STRING_BYTES, text, len(text))
    return tensor


def strings_of(tensor):
    data, count = (
        call("TF_TensorData", tensor),
        call("TF_TensorElementCount", tensor, returns=c.c_int64),
    )
    is_string = call("TF_TensorType", tensor, returns=c.c_int) == STRING
    return [data + index * STRING_BYTES for index in range(count * is_string)]


def to_array(tensor):
    kind, rank = (call(name, tensor, returns=c.c_int) for name in ("TF_TensorType", "TF_NumDims"))
    shape = [call("TF_Dim", tensor, axis, returns=c.c_int64) for axis in range(rank)]
    if kind == STRING:
        texts = [
            c.string_at(call("TF_StringGetDataPointer", at), call("TF_StringGetSize", at) or 0)
            for at in strings_of(tensor)
        ]
        return np.array(texts, object).reshape(shape)
    data = c.string_at(call("TF_TensorData", tensor) or 0, call("TF_TensorByteSize", tensor) or 0)
    return np.frombuffer(data, TYPES[kind]).reshape(shape)


class Session:
    def __init__(self, path):
        call("_ZN10tensorflow21DisableXlaCompilationEv")
        self.graph, status = call("TF_NewGraph"), call("TF_NewStatus")
        options, tags = call("TF_NewSessionOptions"), (c.c_char_p * 1)(b"serve")
        self.session = call(
            "TF_LoadSessionFromSavedModel",
            options,
            0,
            path.encode(),
            tags,
            1,
            self.graph,
            0,
            status,
        )
        assert self.session, call("TF_Message", status, returns=c.c_char_p)

    def outputs(self, names):
        pairs = [name.split(":") for name in names]
        found = [
            (call("TF_GraphOperationByName", self.graph, op.encode()), int(i)) for op, i in pairs
        ]
        return (Output * len(found))(*found)

    def run(self, request):
        """The outputs by name or the error's text, and the seconds that the session took."""
        feeds, fetches = request
        inputs = (POINTER * len(feeds))(*map(to_tensor, feeds.values()))
        results, status = (POINTER * len(fetches))(), call("TF_NewStatus")
        given = self.outputs(feeds), inputs, len(feeds)
        wanted = self.outputs(fetches.values()), results, len(fetches)
        start = time.perf_counter()
        call("TF_SessionRun", self.session, 0, *given, *wanted, 0, 0, 0, status)
        seconds = time.perf_counter() - start
        if code := call("TF_GetCode", status, returns=c.c_int):
            kind = "invalid argument" if code == INVALID_ARGUMENT else f"code {code}"
            answer = f"{kind}: {call('TF_Message', status, returns=c.c_char_p).decode()}"
        else:
            answer = dict(zip(fetches, map(to_array, results), strict=True))
        for address in [at for tensor in inputs for at in strings_of(tensor)]:
            call("TF_StringDealloc", address)
        for tensor in filter(None, [*inputs, *results]):
            call("TF_DeleteTensor", tensor)
        call("TF_DeleteStatus", status)
        return answer, seconds


def main():
    path, requests, threads = pickle.load(sys.stdin.buffer)
    session, tenth = Session(path), len(requests) // 10 + 1
    assert not {"tensorflow", "keras", "keras_slstm"} & set(sys.modules)
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(requests), tenth):
            # Answers leave at once, so that the memory is the session's own.
            answers = list(pool.map(session.run, requests[start : start + tenth]))
            status = Path("/proc/self/status").read_text()
            now, peak = (1024 * int(status.split(key)[1].split()[0]) for key in ("RSS:", "HWM:"))
            pickle.dump((answers, now, peak), sys.stdout.buffer)


if __name__ == "__main__":
    main()
