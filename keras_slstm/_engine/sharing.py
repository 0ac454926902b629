"""Finding equal subtrees, so that each is computed once.

In each round, nodes with equal keys and with children already known to be equal become twins. A
hash only suggests a twin, which is then compared in full. So a collision costs only time.
"""

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.forest import Forest
from keras_slstm._engine.rows import indices, starts_of, take, total, with_last
from keras_slstm._typing import Tensor

# A round pays in a batch of this many rows, if the last one spared one node in this many.
_FEWEST_ROWS, _ONE_IN = 128, 16
# Large odd numbers, whose products wrap around.
_A, _B, _BUCKETS_PER_ROW = 1_540_483_477, 461_845_907, 4


def twins_of(forest: Forest, keys: list[Tensor]) -> Tensor:
    """For each row, the row that stands for it: itself, or one with an equal subtree.

    Args:
        keys: Integers for each row. Nodes that agree in all of them have the same features.
    """
    size, real = forest.nodes.size, forest.nodes.real
    rows, keys = indices(size), [*keys, forest.degrees]
    # The children, node after node. Any filler names the row after the last.
    children = forest.children_in_order()
    owners, slots = (take(with_last(x, size), children) for x in (forest.parents, forest.slots))
    starts = starts_of(forest.degrees)
    weights, own_hash = (slots + 1) * ((slots + 1) * _A + _B), 0
    for key in keys:
        own_hash = (own_hash + key) * _B

    def over_children(values: Tensor) -> Tensor:
        return backend.segment_sum(values, owners, size + 1)[:-1]

    def merge(salt: Tensor, distinct: Tensor, _: Tensor, twins: Tensor) -> tuple:
        below, buckets = take(with_last(twins, 0), children), _BUCKETS_PER_ROW * size + 1
        bucket = ops.mod((own_hash + over_children(below * weights)) * salt, buckets)
        other = ops.maximum(
            take(ops.segment_max(ops.where(real, rows, 0), bucket, buckets), bucket), 0
        )
        shift = take(with_last(take(starts, other) - starts, 0), owners)
        beside = ops.minimum(indices(ops.shape(children)[0]) + shift, ops.shape(children)[0] - 1)
        differs = ops.not_equal(below, take(below, beside)) | ops.not_equal(
            slots, take(slots, beside)
        )
        is_equal = real & ops.equal(over_children(ops.cast(differs, "int32")), 0)
        for key in keys:
            is_equal &= ops.equal(key, take(key, other))
        twins = ops.where(is_equal, other, twins)
        left = total(real & ops.equal(twins, rows))
        return salt * _A, left, distinct - left, twins

    def pays(_: Tensor, distinct: Tensor, spared: Tensor, __: Tensor) -> Tensor:
        return (spared * _ONE_IN >= distinct) & (count >= _FEWEST_ROWS)

    count = total(real)
    return backend.while_loop(pays, merge, (ops.array(_A, "int32"), count, count, rows))[-1]
