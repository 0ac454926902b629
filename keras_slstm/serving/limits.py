"""How much one row of a request may ask for."""

from dataclasses import asdict, dataclass

from keras_slstm._arguments import require_whole


@dataclass(frozen=True)
class ServingLimits:
    """Bounds on each row of a request, fixed in the export.

    Args:
        max_bytes: The size of a string, or of all the strings in a row of one input. It is
            checked before any parsing.
        max_nodes: The nodes in a tree.
        max_tokens: The tokens in a text, or the steps in a sequence.
        max_length: The tokens that a model writes.
        max_beam_width: The width of a beam search.

    Examples:
        >>> ks.ServingLimits(max_nodes=500).max_tokens
        1000
    """

    max_bytes: int = 200_000
    max_nodes: int = 10_000
    max_tokens: int = 1_000
    max_length: int = 500
    max_beam_width: int = 16

    def __post_init__(self) -> None:
        require_whole(1, **asdict(self))
