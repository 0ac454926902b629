"""Each sequence cell's equations in NumPy, and a plain loop over them."""

import keras
import numpy as np

import keras_slstm as ks


def sigma(x):
    return 1 / (1 + np.exp(-x))


def gates(w, x, state, count):
    return np.split(x @ w["kernel"] + state @ w["recurrent_kernel"] + w["bias"], count)


def elman(w, x, a):
    return (np.tanh(gates(w, x, a, 1)[0]),)


def simple_gru(w, x, c):
    u, candidate = gates(w, x, c, 2)
    return (sigma(u) * np.tanh(candidate) + (1 - sigma(u)) * c,)


def full_gru(w, x, c):
    x_u, x_r, x_c = np.split(x @ w["kernel"] + w["bias"], 3)
    reset_after = "candidate_bias" in w
    recurrent = np.split(w["recurrent_kernel"], 3 if reset_after else 2, axis=1)
    u, r = sigma(x_u + c @ recurrent[0]), sigma(x_r + c @ recurrent[1])
    if reset_after:
        candidate = np.tanh(x_c + r * (c @ recurrent[2] + w["candidate_bias"]))
    else:
        candidate = np.tanh(x_c + (r * c) @ w["candidate_kernel"])
    return (u * candidate + (1 - u) * c,)


def clip(w, c):
    return np.clip(c, -w["bound"], w["bound"])


def lstm(w, x, h, c):
    p_i, p_f, p_o = w.get("peepholes", (0, 0, 0))
    i, f, g, o = gates(w, x, h, 4)
    c = clip(w, sigma(f + p_f * c) * c + sigma(i + p_i * c) * np.tanh(g))
    return sigma(o + p_o * c) * np.tanh(c), c


def coupled_lstm(w, x, h, c):
    i, g, o = gates(w, x, h, 3)
    c = clip(w, (1 - sigma(i)) * c + sigma(i) * np.tanh(g))
    return sigma(o) * np.tanh(c), c


def layer_norm_lstm(w, x, h, c):
    def norm(values, name):
        return w[f"{name}_gain"] * (values - values.mean()) / np.sqrt(values.var() + 1e-5)

    total = norm(x @ w["kernel"], "input") + norm(h @ w["recurrent_kernel"], "recurrent")
    i, f, g, o = np.split(total + w["bias"], 4)
    c = clip(w, sigma(f) * c + sigma(i) * np.tanh(g))
    return sigma(o) * np.tanh(norm(c, "memory") + w["memory_bias"]), c


def memory_lstm(w, x, y, c):
    u, f, g, o = gates(w, x, c, 4)
    c = clip(w, sigma(u) * np.tanh(g) + sigma(f) * c)
    return sigma(o) * np.tanh(c), c


EQUATIONS = {
    ks.ElmanCell: elman,
    ks.SimpleGRUCell: simple_gru,
    ks.FullGRUCell: full_gru,
    ks.BasicLSTMCell: lstm,
    ks.PeepholeLSTMCell: lstm,
    ks.CoupledLSTMCell: coupled_lstm,
    ks.LayerNormLSTMCell: layer_norm_lstm,
    ks.MemoryLSTMCell: memory_lstm,
}


def run(cell, w, batch, mask=None, initial_state=None):
    """Returns the outputs `[batch, steps, units]`, then each last state."""
    outputs, last = np.zeros((*batch.shape[:2], cell.units)), []
    w = {**w, "bound": getattr(cell, "memory_clip", None) or np.inf}
    for row, sequence in enumerate(np.asarray(batch, "float64")):
        states = np.zeros((cell.num_states, cell.units))
        if initial_state is not None:
            states = [state[row] for state in initial_state]
        # Before the first real step, Keras shows the initial state on JAX and zeros elsewhere.
        output = states[0] if keras.backend.backend() == "jax" else 0
        for step, x in enumerate(sequence):
            if mask is None or mask[row, step]:
                following = np.array(EQUATIONS[type(cell)](w, x, *states))
                states = cell.zoneout * np.array(states) + (1 - cell.zoneout) * following
                output = states[0]
            outputs[row, step] = output
        last.append(states)
    return outputs, *np.transpose(last, (1, 0, 2))
