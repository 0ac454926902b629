import keras
import pytest

import keras_slstm as ks
from tests.cells.reference import EQUATIONS

CELLS = {cell.__name__: (cell, {}) for cell in EQUATIONS}
CELLS["FullGRUCell-reset_after"] = (ks.FullGRUCell, {"reset_after": True})


@pytest.fixture(params=CELLS)
def make_cell(request):
    cell, options = CELLS[request.param]
    return lambda units=3, **more: cell(units, **options, **more)


@pytest.fixture(params=[keras.layers.RNN, ks.FastRNN], ids=["RNN", "FastRNN"])
def rnn(request):
    return request.param
