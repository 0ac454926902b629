"""Exporting to ONNX and LiteRT, and running the file."""

import keras


def exported(model, format, folder, like=None):
    """A function from named arrays to named arrays. With `like`, the sizes are fixed to its."""
    path, options = str(folder / {"onnx": "model.onnx", "litert": "model.tflite"}[format]), {}
    if like is not None:
        specs = {k: keras.InputSpec(x.dtype.name, x.shape, name=k) for k, x in like.items()}
        options["input_signature"] = [specs]
    model.export(path, format=format, verbose=False, **options)
    if format == "onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        names = [output.name for output in session.get_outputs()]
        return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))
    from ai_edge_litert.interpreter import Interpreter

    # This interpreter has no Flex ops, so it would refuse a file with one.
    runner = Interpreter(path).get_signature_runner("serving_default")
    return lambda inputs: runner(**inputs)
