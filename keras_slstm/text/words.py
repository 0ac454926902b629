"""Cutting typed text into treebank-style tokens.

The rules are patterns that Python's `re` and TensorFlow's RE2 read alike: no look-around, no case
folding, and characters by their numbers, as the two know different versions of Unicode.
"""

import re
from collections.abc import Container, Iterable

Rules = tuple[tuple[str, str], ...]

#: For a whole text. Afterwards, only a plain space separates its chunks.
CLEANING: Rules = (
    ("[\\x00-\\x1f\x7f-\xa0\u1680\u2000-\u200b\u2028\u2029\u202f\u205f\u3000\ufeff]", " "),
    # Soft hyphens and marks of direction are invisible.
    ("[\xad\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069]", ""),
    ("[‘’ʼ´]", "'"),
    ("[‐‑]", "-"),
    ("…", "..."),
)

_PUNCTUATION = (
    r"!-/:-@\[-^`{-~"
    "¡-©«-±¶-¸»¿×÷،؛؟।॥\u2010-\u205e\u20a0-\u20cf™\u2190-\u2bff、-〃〈-】〔-〟・"
    "！-／：-＠［-｀｛-･\U0001f000-\U0001faff"
)
_LETTER = f"[^ {_PUNCTUATION}]"
_RUN = f"(?:(?:[0-9][.,:])+[0-9]|{_LETTER})+"
_TITLES = "Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|vs|etc|Inc|Co|Corp|Ltd|Bros|[A-HJ-Z]"
_CLITICS = "n't|'s|'re|'ve|'ll|'d|'m"
# The first that fits is taken.
_TOKENS = (
    r"-[LR][RSC]B-|``|''|\\[/*]",
    rf"(?:https?://|www\.)[^<>“”]*(?:{_LETTER}|/)",
    r"^[:;]-?[()DP]$",
    r"^'(?:[sS]|re|ve|ll|d|m|em|til|[0-9]0s)\b|^'n'$",
    rf"(?:(?:[A-Za-z]\.){{2,6}}|(?:{_TITLES})\.)\B(?:-{_RUN})*",
    rf"[@#]?{_RUN}(?:(?:[-'/&@]|\\[/*]){_RUN}|\.(?:com|org|net|edu|gov)\b)*",
    r"\.\.\.|--",
    # A flag, or any other sign with what modifies or joins it.
    "[\U0001f1e6-\U0001f1ff]{2}|.(?:[\ufe0f\U0001f3fb-\U0001f3ff]|\u200d.)*",
)
_CLITIC_APART = f"([^ ])({_CLITICS}|{_CLITICS.upper()}) ", r"\1 \2 "

#: For one chunk. Afterwards, spaces separate its tokens.
CUTTING: Rules = (
    (r'(^|[-–—(\[{:])"(.)', r"\1“\2"),
    ('"', "”"),
    (r"\.{2,}", "..."),
    ("-{2,}", "--"),
    # RE2 is several times faster without a group to find.
    ("|".join(_TOKENS), r" \g<0> "),
    (r"(^|[–—(\[{“] |-- ) '  ([^ ,.;:!?])", r"\1 ‘ \2"),
    # Twice, for "shouldn't've".
    _CLITIC_APART,
    _CLITIC_APART,
    (" ([Cc]an)(not) ", r" \1 \2 "),
    (" ([Gg]on|[Ww]an)(na) ", r" \1 \2 "),
    (" ([Gg]ot)(ta) ", r" \1 \2 "),
)
_COMPILED = {pattern: re.compile(pattern, re.ASCII) for pattern, _ in CLEANING + CUTTING}


def rewritten(text: str, rules: Rules) -> str:
    for pattern, replacement in rules:
        text = _COMPILED[pattern].sub(replacement, text)
    return text


def split_words(texts: Iterable[str], known: Container[str] = ()) -> list[list[str]]:
    """Each text's tokens. A chunk between spaces that is `known` stays whole."""
    cuts = _Cuts(known)
    return [
        [token for chunk in rewritten(text, CLEANING).split(" ") for token in cuts[chunk]]
        for text in texts
    ]


class _Cuts(dict[str, list[str]]):
    def __init__(self, known: Container[str]):
        self._known = known

    def __missing__(self, chunk: str) -> list[str]:
        spaced = chunk if chunk in self._known else rewritten(chunk, CUTTING)
        return self.setdefault(chunk, list(filter(None, spaced.split(" "))))
