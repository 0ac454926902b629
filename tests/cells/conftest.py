import keras
import pytest

import keras_slstm as ks
from tests.cells.reference import EQUATIONS
from tests.helpers import long_unless

CELLS = {cell.__name__: (cell, {}) for cell in EQUATIONS}
CELLS["FullGRUCell-reset_after"] = (ks.FullGRUCell, {"reset_after": True})
#: Two states and a fused kernel; one state and two products; and weights outside any product.
USUAL = ("BasicLSTMCell", "FullGRUCell", "LayerNormLSTMCell")


def maker(name):
    cell, options = CELLS[name]
    return lambda units=3, **more: cell(units, **options, **more)


@pytest.fixture(params=CELLS)
def make_every_cell(request):
    return maker(request.param)


@pytest.fixture(params=long_unless(USUAL, CELLS))
def make_cell(request):
    return maker(request.param)


@pytest.fixture(params=[keras.layers.RNN, ks.FastRNN], ids=["RNN", "FastRNN"])
def rnn(request):
    return request.param
