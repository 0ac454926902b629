"""Compares the eight cells on modelling real text, and on recalling a token after a delay.

Text: nats a character on the last tenth of a file, or of Python's own help pages.
Recall: the first of a row of tokens is one of eight keys, and noise follows. A cell trains on
delays up to the column's and is scored at exactly that delay, where guessing gets 12.5%.
Each result is saved as it ends, and the same command goes on from those.
"""

import argparse
import json
from pathlib import Path

import keras
import numpy as np
from _files import fingerprint, python_reference, read_text, write_json
from _flags import CELLS, existing_path, plain_errors, positive

import keras_slstm as ks

KEYS, NOISE = list("ABCDEFGH"), list("abcdefgh")
BATCH_SIZE, SEQUENCE_LENGTH, TEST_ROWS = 32, 64, 512


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, whole = parser.add_argument, positive(int)
    add("file", nargs="?", type=existing_path, help="plain text")
    add("--encoding", default="utf-8", help="of the file")
    add("--cells", nargs="+", choices=CELLS, default=list(CELLS), help="the rows")
    add("--delays", nargs="+", type=whole, default=[10, 50, 200], help="the recall columns")
    add("--text-steps", type=whole, default=1000, help="batches of text")
    add("--recall-steps", type=whole, default=1500, help="batches for each delay")
    add("--seed", type=int, default=0, help="for weights and data")
    add("--results", type=Path, default="runs/compare_cells.json", help="where results are kept")
    return parser.parse_args()


def train(model: keras.Model, batches: object, steps: int) -> None:
    rate = keras.optimizers.schedules.PolynomialDecay(0.01, steps, end_learning_rate=0.0)
    model.compile(ks.LazyAdam(rate))
    model.fit(batches.repeat(), steps_per_epoch=steps, shuffle=False, verbose=0)


def text_nats(cell: type, text: str, steps: int) -> float:
    cut = len(text) * 9 // 10
    vocabulary = ks.build_vocabulary(text[:cut], "character")
    model = ks.LanguageModel(vocabulary, cell(128), 32, dropout=0.0, split="character")
    train(model, model.make_dataset(text[:cut], SEQUENCE_LENGTH, BATCH_SIZE), steps)
    test = model.make_dataset(text[cut:], SEQUENCE_LENGTH, BATCH_SIZE)
    return model.evaluate(test, return_dict=True, verbose=0)["nats"]


def recall_rows(delays: np.ndarray, rng: np.random.Generator) -> tuple[list[str], np.ndarray]:
    keys = rng.integers(len(KEYS), size=len(delays))
    noise = ("".join(rng.choice(NOISE, delay)) for delay in delays)
    return [KEYS[key] + rest for key, rest in zip(keys, noise, strict=True)], keys


def recall_accuracy(cell: type, delay: int, steps: int, seed: int) -> float:
    rng = np.random.default_rng(seed)
    model = ks.SequenceClassifier(
        KEYS + NOISE, len(KEYS), cell(32), 16, dropout=0.0, word_dropout=0.0, split="character"
    )
    rows = recall_rows(rng.integers(1, delay + 1, steps * BATCH_SIZE), rng)
    train(model, model.make_dataset(*rows, BATCH_SIZE), steps)
    texts, keys = recall_rows(np.full(TEST_ROWS, delay), rng)
    return 100 * float(np.mean(model.classify(texts) == keys))


def saved_results(path: Path, settings: dict) -> dict:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        return {"settings": settings, "scores": {}}
    results = json.loads(path.read_text("utf-8"))
    if "settings" not in results or results["settings"] != settings:
        raise ValueError(f"{path} holds results of another text or other settings: give --results.")
    return results


def main() -> None:
    args = parse_arguments()
    text = read_text(args.file, args.encoding) if args.file else python_reference()
    settings = {name: getattr(args, name) for name in ("text_steps", "recall_steps", "seed")}
    results = saved_results(args.results, {**settings, "text": fingerprint(text)})
    columns = {"Text, nats": None, **{f"Recall after {delay}, %": delay for delay in args.delays}}

    table = [["Cell", *columns], ["---"] * (1 + len(columns))]
    for cell in (CELLS[name] for name in args.cells):
        scores = results["scores"].setdefault(cell.__name__, {})
        for column, delay in columns.items():
            if column in scores:
                continue
            keras.utils.set_random_seed(args.seed)
            if delay:
                scores[column] = recall_accuracy(cell, delay, args.recall_steps, args.seed)
            else:
                scores[column] = text_nats(cell, text, args.text_steps)
            write_json(args.results, results)
            print(f"{cell.__name__}: {column}: {scores[column]:.3f}", flush=True)
        shown = [f"{scores[column]:.{0 if delay else 3}f}" for column, delay in columns.items()]
        table.append([f"`{cell.__name__}`", *shown])
    print("", *(f"| {' | '.join(row)} |" for row in table), sep="\n")


if __name__ == "__main__":
    with plain_errors():
        main()
