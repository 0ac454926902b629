"""A word's groups of letters, hashed as `tf.strings.to_hash_bucket_fast` hashes them."""

from functools import lru_cache

GROUP_SIZES = (3, 4, 5)
# The constants of FarmHash's Fingerprint64, whose rule for under 8 bytes is all that a group needs.
_K0, _K2, _BITS = 0xC3A5C85C97CB3127, 0x9AE16A3B2F90404F, 2**64 - 1


def lowered(word: str) -> str:
    """As by `tf.strings.lower`, which stops at a NUL."""
    return word.partition("\0")[0].lower()


@lru_cache(maxsize=1 << 16)
def group_buckets(word: str, buckets: int) -> tuple[int, ...]:
    """The bucket of each run of 3 to 5 bytes in the lower-cased `<word>`."""
    marked = f"<{lowered(word)}>".encode(errors="replace")
    groups = (marked[i : i + size] for size in GROUP_SIZES for i in range(len(marked) - size + 1))
    return tuple(_fingerprint(group) % buckets for group in groups)


def _fingerprint(group: bytes) -> int:
    size = len(group)
    if size < 4:
        low, high = group[0] + (group[size // 2] << 8), size + (group[-1] << 2)
        return _mixed(low * _K2 ^ high * _K0, _K2)
    first, last = (int.from_bytes(part, "little") for part in (group[:4], group[-4:]))
    factor = _K2 + 2 * size
    return _mixed((last ^ _mixed(((size + (first << 3)) ^ last) * factor, 1)) * factor, factor)


def _mixed(value: int, factor: int) -> int:
    value &= _BITS
    return (value ^ value >> 47) * factor & _BITS
