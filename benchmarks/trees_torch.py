"""PyTorch on the tree jobs: the training loop that its three contestants share, and two of them.

Token ids and each tree's structure are worked out once, before any timing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks import jobs
from benchmarks.race import Entry
from benchmarks.torch_device import finish, use_best_device

Weights = dict[str, torch.Tensor]
#: From a batch of prepared trees and a function that gives nodes' features, to the nodes' outputs
#: and, if they are not in their own order, the node of each.
Encoder = Callable[[list[Any], Callable], tuple[torch.Tensor, Any]]


def parameters(job: jobs.TreeJob) -> Weights:
    use_best_device()
    return {name: torch.tensor(value, requires_grad=True) for name, value in job.weights().items()}


def entry(job: jobs.TreeJob, w: Weights, prepared: list[Any], encode: Encoder) -> Entry:
    rows = {"": 0} | {word: index + 2 for index, word in enumerate(job.words)}
    ids = [np.array([rows[token] for token in tree.tokens]) for tree in job.trees]
    labels = [np.array(tree.labels) for tree in job.trees]
    optimizer = torch.optim.Adagrad(
        w.values(), jobs.LEARNING_RATE, initial_accumulator_value=jobs.ACCUMULATOR
    )

    def logits_of(batch: np.ndarray) -> tuple[torch.Tensor, Any]:
        tokens = np.concatenate([ids[i] for i in batch])

        def embed(nodes: Any) -> torch.Tensor:
            return functional.embedding(
                torch.as_tensor(tokens[nodes]), w["embeddings"], sparse=True
            )

        h, order = encode([prepared[i] for i in batch], embed)
        return torch.addmm(w["head_bias"], h, w["head_kernel"]), order

    def train(batch: np.ndarray) -> float:
        logits, order = logits_of(batch)
        targets = torch.as_tensor(np.concatenate([labels[i] for i in batch])[order])
        loss = functional.cross_entropy(logits, targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    @torch.inference_mode()
    def infer(batch: np.ndarray) -> np.ndarray:
        logits, order = logits_of(batch)
        result = np.empty(logits.shape, "float32")
        result[order] = logits.cpu().numpy()
        return result

    def gradient(batch: np.ndarray) -> list[float]:
        x = w["embeddings"].detach()[: sum(len(ids[i]) for i in batch)].requires_grad_()
        h, _ = encode([prepared[i] for i in batch], lambda nodes: x[torch.as_tensor(nodes)])
        total = h.square().sum()
        optimizer.zero_grad()
        total.backward()
        return [total.item(), x.grad]

    step, rng = (
        {"train": train, "infer": infer, "gradient": gradient}[job.mode],
        np.random.default_rng(0),
    )

    def first() -> Any:
        batch = np.arange(job.batch_size)
        if job.mode == "train":
            return [train(batch) for _ in range(3)]
        result = step(batch)
        return [result[0], result[1].abs().sum().item()] if job.mode == "gradient" else result

    def epoch() -> None:
        count = len(job.trees)
        order = rng.permutation(count) if job.mode == "train" else np.arange(count)
        for start in range(0, count, job.batch_size):
            step(order[start : start + job.batch_size])
        finish()

    return Entry(first, epoch)


def lstm_states(iou: torch.Tensor, kept: Any = None) -> tuple[torch.Tensor, torch.Tensor]:
    gates, u = iou.split([2 * jobs.UNITS, jobs.UNITS], 1)
    i, o = gates.sigmoid().chunk(2, 1)
    c = i * u.tanh() if kept is None else torch.addcmul(kept, i, u.tanh())
    return o * c.tanh(), c


def _depths_and_children(tree: jobs.PlainTree) -> tuple[np.ndarray, np.ndarray]:
    depths = np.zeros(len(tree.children), int)
    for node in reversed(range(len(depths))):  # Brackets are read in post-order.
        depths[list(tree.children[node])] = depths[node] + 1
    return depths, np.array([row or (-1, -1) for row in tree.children])


def by_level(job: jobs.TreeJob) -> Entry:
    """Binary trees, batched by hand: all leaves in one product, then one product a level.

    Levels go by depth, so no buffer of the whole batch is copied in the backward pass.
    """
    w, d = parameters(job), jobs.UNITS

    def encode(trees: list[Any], embed: Callable) -> tuple[torch.Tensor, np.ndarray]:
        depths, children = (np.concatenate(part) for part in zip(*trees, strict=True))
        sizes = [len(tree[0]) for tree in trees]
        is_inner, levels = children[:, 0] >= 0, depths.max() + 1
        children = children + np.repeat(np.cumsum([0, *sizes[:-1]]), sizes)[:, None]
        groups = is_inner * levels + (levels - 1 - depths)
        order, counts = np.argsort(groups, kind="stable"), np.bincount(groups, minlength=2 * levels)
        pool_rows = np.empty_like(order)
        pool_rows[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        pool_rows += ~is_inner * counts[levels + groups % levels]
        leaf_counts, inner_counts = counts[:levels].tolist(), counts[levels:].tolist()
        leaves, inner = np.split(order, [sum(leaf_counts)])
        sources = torch.as_tensor(pool_rows[children[inner]]).split(inner_counts)

        leaf_h, leaf_c = lstm_states(torch.addmm(w["bias"], embed(leaves), w["kernel"]))
        bias = torch.cat([w["bias"], w["forget_bias"], w["forget_bias"]])
        outputs, h, c = [leaf_h], leaf_h[:0], leaf_c[:0]
        below = zip(leaf_h.split(leaf_counts), leaf_c.split(leaf_counts), sources[1:], strict=False)
        for h_leaves, c_leaves, rows in below:
            h_k = torch.cat([h, h_leaves]).index_select(0, rows.view(-1)).view(-1, 2 * d)
            c_k = torch.cat([c, c_leaves]).index_select(0, rows.view(-1)).view(-1, 2 * d)
            iou, f = torch.addmm(bias, h_k, w["recurrent_kernel"]).split([3 * d, 2 * d], 1)
            h, c = lstm_states(iou, torch.add(*(f.sigmoid() * c_k).chunk(2, 1)))
            outputs.append(h)
        return torch.cat(outputs), order

    return entry(job, w, [_depths_and_children(tree) for tree in job.trees], encode)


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

    def encode(trees: list[Any], embed: Callable) -> tuple[torch.Tensor, slice]:
        batch, everything = treelstm.batch_tree_input(trees), slice(None)
        structure = batch["node_order"], batch["adjacency_list"], batch["edge_order"]
        return module(embed(everything), *structure)[0], everything

    return entry(job, w, [prepare(tree) for tree in job.trees], encode)
