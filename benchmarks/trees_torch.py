"""PyTorch on the tree jobs: the training loop that its contestants share, and three of them.

Each batch's token ids, labels and schedule are worked out once, before any timing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from benchmarks import jobs
from benchmarks.race import Entry
from benchmarks.torch_device import finish, use_best_device

Weights = dict[str, torch.Tensor]
#: `collate(trees)` gives a batch's schedule, the nodes whose features it reads, and the node of
#: each output. `encode(schedule, features, training)` gives the outputs.
Collate = Callable[[list[jobs.PlainTree]], tuple[Any, Any, Any]]
Encode = Callable[[Any, torch.Tensor, bool], torch.Tensor]
EVERY_NODE = slice(None)


class _Batch(NamedTuple):
    schedule: Any
    ids: torch.Tensor
    labels: torch.Tensor
    roots: torch.Tensor
    read: torch.Tensor


def parameters(job: jobs.TreeJob) -> Weights:
    use_best_device()
    return {name: torch.tensor(value, requires_grad=True) for name, value in job.weights().items()}


def entry(job: jobs.TreeJob, w: Weights, collate: Collate, encode: Encode) -> Entry:
    rows = {"": 0} | {word: index + 2 for index, word in enumerate(job.words)}
    optimizer = torch.optim.Adagrad(
        w.values(), jobs.LEARNING_RATE, initial_accumulator_value=jobs.ACCUMULATOR
    )

    def prepared(trees: list[jobs.PlainTree]) -> _Batch:
        schedule, read, order = collate(trees)
        ids = np.array([rows[token] for tree in trees for token in tree.tokens])
        labels, nodes = np.concatenate([tree.labels for tree in trees]), np.arange(len(ids))
        roots = np.argsort(nodes[order])[_structure(trees).depths == 0]
        return _Batch(
            schedule, *map(torch.as_tensor, (ids[read], labels[order], roots, nodes[read]))
        )

    def outputs(batch: _Batch, training: bool) -> torch.Tensor:
        x = functional.embedding(batch.ids, w["embeddings"], sparse=True)
        return encode(batch.schedule, x, training)

    def train(batch: _Batch) -> float:
        logits = torch.addmm(w["head_bias"], outputs(batch, True), w["head_kernel"])
        loss = functional.cross_entropy(logits, batch.labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    @torch.inference_mode()
    def classify(batch: _Batch) -> np.ndarray:
        logits = torch.addmm(w["head_bias"], outputs(batch, False)[batch.roots], w["head_kernel"])
        return logits.argmax(1).cpu().numpy()

    def gradient(batch: _Batch) -> list[Any]:
        x = w["embeddings"].detach()[: len(batch.labels)].requires_grad_()
        total = encode(batch.schedule, x[batch.read], True).square().sum()
        optimizer.zero_grad()
        total.backward()
        return [total.item(), x.grad]

    step = {"train": train, "classify": classify, "gradient": gradient}[job.mode]
    batches = [prepared([job.trees[i] for i in batch]) for batch in job.batches()]

    def first() -> Any:
        if job.mode == "gradient":
            total, d_rows = gradient(batches[0])
            return [total, d_rows.abs().sum().item()]
        if job.mode == "train" and not job.dropout:
            return [train(batches[0]) for _ in range(3)]
        return np.concatenate([classify(batch) for batch in batches[: jobs.COMPARED_BATCHES]])

    def epoch() -> None:
        for batch in batches:
            step(batch)
        finish()

    return Entry(first, epoch)


def lstm_states(iou: torch.Tensor, kept: Any = None) -> tuple[torch.Tensor, torch.Tensor]:
    gates, u = iou.split([2 * jobs.UNITS, jobs.UNITS], 1)
    i, o = gates.sigmoid().chunk(2, 1)
    c = i * u.tanh() if kept is None else torch.addcmul(kept, i, u.tanh())
    return o * c.tanh(), c


class _Structure(NamedTuple):
    """For each node of a batch."""

    trees: np.ndarray
    depths: np.ndarray
    children: list[list[int]]

    def groups(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The leaves and the inner nodes of each level, from the deepest."""
        is_inner = np.array([bool(row) for row in self.children])
        levels = [self.depths == depth for depth in range(self.depths.max(), -1, -1)]
        return [np.flatnonzero(level & ~is_inner) for level in levels], [
            np.flatnonzero(level & is_inner) for level in levels
        ]


def _structure(trees: list[jobs.PlainTree]) -> _Structure:
    children: list[list[int]] = []
    for tree in trees:
        children += [[len(children) + child for child in row] for row in tree.children]
    depths = np.zeros(len(children), int)
    level = list(set(range(len(children))).difference(*children))
    while level := [child for node in level for child in children[node]]:
        depths[level] = depths.max() + 1
    return _Structure(
        np.repeat(range(len(trees)), [len(t.tokens) for t in trees]), depths, children
    )


class _Level(NamedTuple):
    #: For each edge: its child among the inner nodes and then the leaves below, and its node.
    sources: torch.Tensor
    owners: torch.Tensor
    #: For each node, its tree.
    trees: torch.Tensor


class _Levels(NamedTuple):
    levels: list[_Level]
    leaf_counts: list[int]
    #: The tree of each leaf, and the number of trees.
    leaf_trees: torch.Tensor
    size: int


def _levels(trees: list[jobs.PlainTree], reads_inner: bool) -> tuple[_Levels, Any, Any]:
    """Levels go by depth, so no buffer of the whole batch is copied in the backward pass."""
    structure, levels = _structure(trees), []
    leaves, inner = structure.groups()
    for nodes, *below in zip(inner[1:], inner, leaves, strict=False):
        place = {node: index for index, node in enumerate(np.concatenate(below))}
        edges = [(place[k], i) for i, node in enumerate(nodes) for k in structure.children[node]]
        columns = *np.array(edges).T.copy(), structure.trees[nodes]
        levels.append(_Level(*map(torch.as_tensor, columns)))
    first, order = np.concatenate(leaves), np.concatenate(leaves + inner)
    leaf_trees = torch.as_tensor(structure.trees[first])
    schedule = _Levels(levels, list(map(len, leaves)), leaf_trees, len(trees))
    return schedule, order if reads_inner else first, order


def _upward(plan: _Levels, leaves: Any, step: Callable) -> torch.Tensor:
    outputs, (h, c) = [leaves[0]], (state[:0] for state in leaves)
    below = zip(plan.levels, *(state.split(plan.leaf_counts) for state in leaves), strict=False)
    for index, (level, h_leaves, c_leaves) in enumerate(below):
        h_k = torch.cat([h, h_leaves]).index_select(0, level.sources)
        h, c = step(index, level, h_k, torch.cat([c, c_leaves]).index_select(0, level.sources))
        outputs.append(h)
    return torch.cat(outputs)


def by_level(job: jobs.TreeJob) -> Entry:
    """Batched by hand: all leaves in one product, and then a level at a time."""
    w, d = parameters(job), jobs.UNITS

    def binary(plan: _Levels, x: torch.Tensor, training: bool) -> torch.Tensor:
        drops = training and job.dropout
        if drops:
            ones = (torch.ones(plan.size, width) for width in (x.shape[1], d))
            on_inputs, on_states = (functional.dropout(mask, job.dropout) for mask in ones)
            x, on_states = x * on_inputs[plan.leaf_trees], on_states.repeat(1, 2)
        bias = torch.cat([w["bias"], w["forget_bias"], w["forget_bias"]])

        def step(_: int, level: _Level, h_k: torch.Tensor, c_k: torch.Tensor) -> tuple:
            h_k = h_k.view(-1, 2 * d) * on_states[level.trees] if drops else h_k.view(-1, 2 * d)
            iou, f = torch.addmm(bias, h_k, w["recurrent_kernel"]).split([3 * d, 2 * d], 1)
            return lstm_states(iou, torch.add(*(f.sigmoid() * c_k.view(-1, 2 * d)).chunk(2, 1)))

        return _upward(plan, lstm_states(torch.addmm(w["bias"], x, w["kernel"])), step)

    def child_sum(plan: _Levels, x: torch.Tensor, _: bool) -> torch.Tensor:
        leaves, counts = len(plan.leaf_trees), [len(level.trees) for level in plan.levels]
        of_leaves, *x_iou = torch.addmm(w["bias"], x, w["kernel"]).split([leaves, *counts])
        x_f = torch.addmm(w["forget_bias"], x[leaves:], w["forget_kernel"]).split(counts)

        def step(index: int, level: _Level, h_k: torch.Tensor, c_k: torch.Tensor) -> tuple:
            zeros = h_k.new_zeros(counts[index], d)
            sums = zeros.index_add(0, level.owners, h_k)
            f = torch.addmm(x_f[index].index_select(0, level.owners), h_k, w["forget_recurrent"])
            kept = zeros.index_add(0, level.owners, f.sigmoid() * c_k)
            return lstm_states(torch.addmm(x_iou[index], sums, w["recurrent_kernel"]), kept)

        return _upward(plan, lstm_states(of_leaves), step)

    collate = partial(_levels, reads_inner=job.child_sum)
    return entry(job, w, collate, child_sum if job.child_sum else binary)


def pytorch_tree_lstm(job: jobs.TreeJob) -> Entry:
    import treelstm

    w, module = parameters(job), treelstm.TreeLSTM(jobs.EMBEDDING, jobs.UNITS)
    names = {"W_iou.weight": "kernel", "W_iou.bias": "bias", "U_iou.weight": "recurrent_kernel"}
    names |= {"W_f.weight": "forget_kernel", "W_f.bias": "forget_bias"}
    names |= {"U_f.weight": "forget_recurrent"}
    module.load_state_dict({theirs: w[ours].detach().t() for theirs, ours in names.items()})
    w |= {names[name]: value for name, value in module.named_parameters()}

    def prepare(tree: jobs.PlainTree) -> dict[str, torch.Tensor]:
        edges = [(node, child) for node, row in enumerate(tree.children) for child in row]
        size = len(tree.tokens)
        orders = treelstm.calculate_evaluation_orders(edges, size) if edges else ([0], [])
        node_order, edge_order = (torch.tensor(order, dtype=torch.int64) for order in orders)
        return {
            "features": torch.empty(size, 0),
            "node_order": node_order,
            "adjacency_list": torch.tensor(edges, dtype=torch.int64).view(-1, 2),
            "edge_order": edge_order,
        }

    def collate(trees: list[jobs.PlainTree]) -> tuple:
        return treelstm.batch_tree_input(list(map(prepare, trees))), EVERY_NODE, EVERY_NODE

    def encode(batch: dict[str, torch.Tensor], x: torch.Tensor, _: bool) -> torch.Tensor:
        return module(x, batch["node_order"], batch["adjacency_list"], batch["edge_order"])[0]

    return entry(job, w, collate, encode)
