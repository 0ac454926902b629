"""A stateful model as one that keeps no state, for any kind of export."""

import keras

from keras_slstm._backend import backend


def with_explicit_states(model: keras.Model) -> keras.Model:
    """A model on the same weights that takes its states as inputs, and returns the next ones.

    Its inputs and outputs are dicts. Beside the model's own, it takes `state_0`, `state_1` and so
    on, and returns `next_state_0` and so on. It is only for export, and takes any number of rows.

    Args:
        model: A functional or Sequential model with stateful layers.

    Returns:
        A model to call `export` on.

    Examples:
        >>> layer = ks.FastRNN(ks.FullGRUCell(4), stateful=True)
        >>> model = keras.Sequential([keras.Input(batch_shape=(1, 1, 3), name="x"), layer])
        >>> sorted(ks.with_explicit_states(model).input)
        ['state_0', 'x']
    """
    backend.require_tensorflow("A model with explicit states")
    from keras_slstm.tensorflow.serving.streaming import stateless_model

    return stateless_model(model)
