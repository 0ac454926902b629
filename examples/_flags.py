"""The command line that the sequence examples share."""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras_slstm as ks

CELLS = {
    "elman": ks.ElmanCell,
    "simple-gru": ks.SimpleGRUCell,
    "full-gru": ks.FullGRUCell,
    "lstm": ks.BasicLSTMCell,
    "peephole-lstm": ks.PeepholeLSTMCell,
    "coupled-lstm": ks.CoupledLSTMCell,
    "layer-norm-lstm": ks.LayerNormLSTMCell,
    "memory-lstm": ks.MemoryLSTMCell,
}
CELL_RATES = ("recurrent_dropout", "weight_dropout", "zoneout")


def positive(kind: type) -> Callable[[str], Any]:
    def positive_number(text: str) -> Any:
        if not 0 < kind(text) < math.inf:
            raise ValueError(text)
        return kind(text)

    return positive_number


def existing_path(text: str) -> str:
    """An absolute path, so that a run can be resumed from any folder."""
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return str(Path(text).resolve())


def training_parser(description: str | None, **defaults: Any) -> argparse.ArgumentParser:
    """The common flags, with the example's own `defaults`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, whole, number = parser.add_argument, positive(int), positive(float)
    add("--cell", choices=CELLS, default="lstm", help="the kind of cell")
    add("--units", type=whole, help="the cell's width")
    add("--layers", type=whole, default=1, help="stacked layers")
    add("--embedding-dim", type=whole, help="the width of a token's vector")
    add("--dropout", type=float, help="the rate between layers")
    add("--recurrent-dropout", type=float, default=0.0, help="the rate on the cell's state")
    add("--weight-dropout", type=float, default=0.0, help="the rate on the recurrent kernels")
    add("--zoneout", type=float, default=0.0, help="the chance that a unit keeps its state")
    add("--word-dropout", type=float, default=0.0, help="the share of tokens read as unknown")
    splits = ["words", "whitespace", "character"]
    add("--split", choices=splits, default="whitespace", help="words suits text as it is typed")
    add("--min-count", type=whole, default=1, help="rarer tokens are unknown")
    add("--encoding", default="utf-8", help="of the input files")
    add("--batch-size", type=whole, default=32, help="rows in a batch")
    add("--learning-rate", type=number, help="the peak, which falls to zero by the end")
    add("--weight-decay", type=float, default=0.0, help="decoupled, as in AdamW")
    add("--epochs", type=whole, help="how long to train, unless --minutes is given")
    add("--minutes", type=number, help="train for this long, in place of --epochs")
    add("--precision", choices=["float32", "mixed_bfloat16"], default="float32", help="the policy")
    add("--seed", type=int, default=0, help="for weights, dropout and order")
    add("--output", help="a new folder for this run; if not given, the next free one in runs/")
    add("--resume", metavar="FOLDER", help="go on with that run, under its own settings")
    add("--skip-test", action="store_true", help="score dev only, while choosing settings")
    parser.set_defaults(**defaults)
    return parser


@contextmanager
def plain_errors() -> Iterator[None]:
    """Ends the program with the message of a bad file or setting, and no traceback."""
    try:
        yield
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


def make_cell(args: argparse.Namespace) -> ks.SequenceCell:
    return CELLS[args.cell](args.units, **{name: getattr(args, name) for name in CELL_RATES})


def verbosity() -> int:
    """For `fit`: a moving bar in a terminal, and else a line for each epoch."""
    return 1 if sys.stdout.isatty() else 2
