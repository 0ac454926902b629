"""Predicts the cost of each step of a query plan, and of the whole, from nested JSON."""

import argparse
import math
import random

import keras
import numpy as np
from _flags import positive
from keras import layers

import keras_slstm as ks

KINDS = ["scan", "filter", "sort", "group", "hash join", "loop join"]
SIDES = ["input", "outer", "inner"]


def make_model(uses_tree: bool) -> keras.Model:
    shapes = {"tokens": (None,), "relations": (None,), "children": (None, None)}
    x = {name: keras.Input(shape, dtype="int32") for name, shape in shapes.items()}
    x["numbers"] = keras.Input((None, 2))
    kinds, sides = (layers.Embedding(8, 16)(x[name]) for name in ("tokens", "relations"))
    nodes = layers.Dense(64, "relu")(layers.Concatenate()([kinds, sides, x["numbers"]]))
    tree = ks.TreeRNN(ks.ChildSumTreeLSTMCell(64), return_nodes=True)
    nodes = layers.Dense(64, "relu")(tree(nodes, x["children"], sides) if uses_tree else nodes)
    whole = layers.Dense(64, "relu")(ks.TreePool("sum")(nodes, x["children"]))
    y = {name: layers.Dense(1, name=name)(h) for name, h in [("nodes", nodes), ("root", whole)]}
    model, rate = keras.Model(x, y), keras.optimizers.schedules.CosineDecay(0.005, 3750)
    losses, metrics = {k: ks.NodeLoss("huber") for k in y}, {k: [ks.NodeMetric("mae")] for k in y}
    model.compile(keras.optimizers.Adam(rate), losses, metrics=metrics)
    return model


def generated_plan(
    rng: random.Random, side: str | None = None, depth: int = 5
) -> tuple[dict, float]:
    """A plan, and how many rows it gives, which the plan does not say."""
    kind = rng.choice(KINDS[depth == 5 :]) if depth else "scan"
    sides = [] if kind == "scan" else SIDES[1:] if "join" in kind else SIDES[:1]
    below = [generated_plan(rng, side, depth - 1) for side in sides]
    plan = {"kind": kind, "side": side, "inputs": [plan for plan, _ in below]}
    plan["table_rows"] = 1 if below else round(10 ** rng.uniform(1, 6))
    plan["kept"] = 1 if kind == "sort" else 10 ** rng.uniform(-1.5, 0)
    rows = [count for _, count in below] or [plan["table_rows"]]
    work = {
        "sort": rows[0] * math.log2(rows[0] + 1),
        "hash join": rows[0] + 4 * rows[-1],
        "loop join": rows[0] * rows[-1] / 100,
    }
    plan["cost"] = (1 + work.get(kind, rows[0])) * rng.lognormvariate(0, 0.1)
    return plan, max(1, plan["kept"] * max(rows))


def dataset(plans: list[dict], **options):
    parts = {"token": lambda step: step["kind"], "relation": lambda step: step["side"]}
    found = [
        ks.Tree.from_object(x, lambda step: step["inputs"], **parts, return_nodes=True)
        for x in plans
    ]
    trees, steps = zip(*found, strict=True)
    numbers = [np.log10([[step["table_rows"], step["kept"]] for step in own]) for own in steps]
    costs = [np.array([step["cost"] for step in own]) for own in steps]
    options |= {"vocabulary": KINDS, "relations": SIDES, "features": {"numbers": numbers}}
    options |= {"node_targets": map(np.log10, costs), "targets": np.log10([*map(sum, costs)])}
    return ks.tree_dataset(trees, padded=True, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sum", action="store_true", help="leave out the tree layer, to compare")
    parser.add_argument("--epochs", type=positive(int), default=30)
    parser.add_argument("--seed", type=int, default=0)
    args, rng = parser.parse_args(), random.Random(0)
    keras.utils.set_random_seed(args.seed)
    plans = [generated_plan(rng)[0] for _ in range(5000)]
    model = make_model(uses_tree=not args.sum)
    batches = dataset(plans[:4000], shuffle=True, seed=args.seed)
    model.fit(batches, epochs=args.epochs, shuffle=False, verbose=2)
    logs = model.evaluate(dataset(plans[4000:]), return_dict=True, verbose=0)
    steps, whole = 10 ** logs["nodes_mae"], 10 ** logs["root_mae"]
    print(f"Test costs are off by a factor of {steps:.2f} for a step, and {whole:.2f} for a plan")


if __name__ == "__main__":
    main()
