"""What the largest requests that the default limits allow cost, in TensorFlow's C++ loader.

python -m benchmarks.limits [--rows 256] [--only TreeClassifier ...]
"""

import argparse
import tempfile
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

import keras_slstm as ks
from keras_slstm.text.vocabulary import END_ID
from tests.serving.server import Server

CAP, LIMITS = 4 * 10**9, ks.ServingLimits()
WORDS = ["a", ".", *(f"w{number}" for number in range(3998))]
BYTES, TOKENS, NODES = LIMITS.max_bytes, LIMITS.max_tokens, LIMITS.max_nodes
LONGEST = {"1,000 words": "a " * TOKENS, "one 200 kB word": "1." * (BYTES // 2 - 1) + "1"}
TOO_LONG = ["a " * (BYTES // 2), "!" * BYTES, "a" * (BYTES + 1)]

#: A signature, its largest rows by name, and rows that are past a limit.
Case = tuple[str, dict[str, dict[str, Any]], list[dict[str, Any]]]


def of_strings(signature: str, key: str, largest: dict, past: list, **options: Any) -> Case:
    rows = {name: {key: text, **options} for name, text in largest.items()}
    return signature, rows, [{key: text, **options} for text in past]


def chain(nodes: int, word: str = "a") -> dict[str, Any]:
    children = [[node - 1] for node in range(nodes)]
    return {"tokens": [word] * nodes, "children": children, "num_nodes": nodes, "num_slots": 1}


def models() -> Iterator[tuple[keras.Model, list[Case]]]:
    deep = {"10,000 deep": "(0 " * NODES + "a" + ")" * NODES}
    deep["one 200 kB word"] = f"(0 {'a' * (BYTES - 4)})"
    past = ["(0 " * (BYTES // 4 - 1) + "a" + ")" * (BYTES // 4 - 1), "(" * (BYTES + 1)]
    yield (
        ks.TreeClassifier(WORDS, 5, subword_buckets=50_000, parser=ks.TreeParser(WORDS)),
        [
            of_strings("serving_default", "trees", deep, past),
            of_strings("texts", "texts", LONGEST, TOO_LONG),
            ("padded", {"10,000 deep": chain(NODES)}, [chain(NODES + 1), chain(1, TOO_LONG[2])]),
        ],
    )
    texts = of_strings("serving_default", "texts", LONGEST, TOO_LONG)
    yield ks.SequenceClassifier(WORDS, 5), [texts]

    # At white space, a row of signs is one token.
    most, past = {"1,000 words": LONGEST["1,000 words"]}, TOO_LONG[::2]
    options = {"max_length": LIMITS.max_length, "temperature": 1.0, "top_k": 0, "top_p": 0.9}
    prompts = [
        of_strings("serving_default", "prompts", most, past),
        of_strings("with_options", "prompts", most, past, **options, seed=0),
    ]
    yield ks.LanguageModel(WORDS), prompts
    yield ks.FeedForwardLanguageModel(WORDS, 8), prompts

    translator = ks.Seq2Seq(WORDS, WORDS)
    bias = translator.get_layer("network").words.bias
    bias.assign(-50.0 * (np.arange(bias.shape[0]) == END_ID))  # So that it never ends early.
    options = {"max_length": LIMITS.max_length, "beam_width": LIMITS.max_beam_width}
    yield (
        translator,
        [
            of_strings("serving_default", "texts", most, TOO_LONG),
            of_strings("with_options", "texts", most, TOO_LONG, **options, length_penalty=1.0),
        ],
    )


def request_of(signature: str, row: dict[str, Any], copies: int = 1) -> tuple[str, dict]:
    return signature, {key: [value] * copies for key, value in row.items()}


def refusal_seconds(server: Server, signature: str, rows: list[dict[str, Any]]) -> float:
    """The median of three tries, for the row that takes longest."""
    requests = [request_of(signature, row) for row in rows]
    run = server.run(requests * 4)
    assert all("max_" in str(x if isinstance(x, str) else x["error"]) for x in run.answers)
    return np.median(np.reshape(run.seconds, (4, -1))[1:], axis=0).max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--only", nargs="+", help="the names of the models to try")
    args = parser.parse_args()
    print("| Model | Signature | Each row | ms a row | Peak, MiB | Refusal, ms |")
    print("|---|---|---|--:|--:|--:|")
    for model, cases in models():
        if args.only and type(model).__name__ not in args.only:
            continue
        with tempfile.TemporaryDirectory() as folder:
            server = Server(ks.export_for_serving(model, folder))
            for signature, largest, past in cases:
                refusal = 1e3 * refusal_seconds(server, signature, past)
                for name, row in largest.items():
                    # The first request pays for optimizing the graph.
                    requests = request_of(signature, past[0]), request_of(signature, row, args.rows)
                    run = server.run(requests, max_bytes=CAP)
                    assert not any(run.answers[1].get("error", []))
                    cells = [f"`{type(model).__name__}`", f"`{signature}`", name]
                    numbers = 1e3 * run.seconds[1] / args.rows, run.peak / 2**20, refusal
                    cells += [f"{x:,.0f}" for x in numbers]
                    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
