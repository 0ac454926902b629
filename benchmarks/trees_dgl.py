"""DGL on the tree jobs: messages passed in topological order, as its Tree-LSTM tutorial does."""

import os
from typing import Any

import numpy as np
import torch

from benchmarks import jobs
from benchmarks.race import Entry
from benchmarks.trees_torch import EVERY_NODE, entry, lstm_states, parameters


def message_passing(job: jobs.TreeJob) -> Entry:
    os.environ["DGLBACKEND"] = "pytorch"
    import dgl

    w, d = parameters(job), jobs.UNITS

    def prepare(tree: jobs.PlainTree) -> Any:
        edges = [(child, node) for node, row in enumerate(tree.children) for child in row]
        ends = torch.tensor(edges, dtype=torch.int64).view(-1, 2).T.contiguous()
        return dgl.graph(tuple(ends), num_nodes=len(tree.tokens))

    def send(edges: Any) -> dict[str, torch.Tensor]:
        return {"h": edges.src["h"], "c": edges.src["c"]}

    def receive(nodes: Any) -> dict[str, torch.Tensor]:
        h_k, c_k = nodes.mailbox["h"], nodes.mailbox["c"]
        if job.child_sum:
            iou = nodes.data["iou"] + h_k.sum(1) @ w["recurrent_kernel"]
            f = nodes.data["f"].unsqueeze(1) + h_k @ w["forget_recurrent"]
        else:
            iou, f = (h_k.flatten(1) @ w["recurrent_kernel"]).split([3 * d, 2 * d], 1)
            f = f.view(-1, 2, d) + w["forget_bias"]
        return {"iou": iou, "c": (f.sigmoid() * c_k).sum(1)}

    def update(nodes: Any) -> dict[str, torch.Tensor]:
        return dict(
            zip("hc", lstm_states(nodes.data["iou"] + w["bias"], nodes.data["c"]), strict=True)
        )

    def collate(trees: list[jobs.PlainTree]) -> tuple:
        graph = dgl.batch(list(map(prepare, trees)))
        read = EVERY_NODE if job.child_sum else np.flatnonzero(graph.in_degrees() == 0)
        return (graph, dgl.topological_nodes_generator(graph), read), read, EVERY_NODE

    def encode(schedule: tuple, x: torch.Tensor, _: bool) -> torch.Tensor:
        graph, (_, frontiers, read) = schedule[0].local_var(), schedule
        count, projected = graph.num_nodes(), x @ w["kernel"]
        if job.child_sum:
            graph.ndata["iou"] = projected
            graph.ndata["f"] = torch.addmm(w["forget_bias"], x, w["forget_kernel"])
        else:
            leaves = torch.from_numpy(read)
            graph.ndata["iou"] = torch.zeros(count, 3 * d).index_copy(0, leaves, projected)
        graph.ndata["h"], graph.ndata["c"] = torch.zeros(count, d), torch.zeros(count, d)
        dgl.prop_nodes(graph, frontiers, send, receive, apply_node_func=update)
        return graph.ndata["h"]

    return entry(job, w, collate, encode)
