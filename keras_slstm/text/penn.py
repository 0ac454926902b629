"""The escapes that Penn-style treebanks write in place of some characters."""

from collections.abc import Collection

_SAME_MARK = (("`", "‘", "'"), ("``", "“", '"'), ("''", "”", '"'), ("--", "—", "–"))
_ESCAPES = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "-LCB-": "{",
    "-RCB-": "}",
    "\\/": "/",
    "\\*": "*",
}


def unescaped(word: str) -> str:
    for escape, character in _ESCAPES.items():
        word = word.replace(escape, character)
    return word


def escaped(word: str) -> str:
    for escape, character in _ESCAPES.items():
        word = word.replace(character, escape)
    return word


def other_spellings(words: Collection[str]) -> dict[str, str]:
    """For the typed spellings of Penn's `words`, and Penn's of typed ones, the word that it is."""
    found = {spell(word): word for spell in (escaped, unescaped) for word in words}
    for group in _SAME_MARK:
        if word := next((mark for mark in group if mark in words), None):
            # A plain apostrophe is rarely an opening quote.
            found |= {mark: word for mark in group if mark != "'"}
    return {other: word for other, word in found.items() if other not in words}
