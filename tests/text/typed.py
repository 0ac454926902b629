"""Random text, rich in what the rules for words look at."""

from hypothesis import strategies as st

# TensorFlow may know letters that are newer than Python's tables.
any_text = st.text(st.characters(exclude_categories=["Cs", "Cn"]))
_PARTS = [
    *"aAé İΣς日😀👍🏽\u200d\ufe0f🇫🇷 \t\n\x00\x1c\x85\xa0\xad.,:;!?'\"`’“”—-()/\\*&@#$1",
    *(
        "n't",
        "'S",
        "Mr.",
        "U.S.",
        "...",
        "cannot",
        "http://",
        ".com",
        "-LRB-",
        "bad",
        "Sad",
        "[UNK]",
    ),
]
typed_text = st.lists(st.sampled_from(_PARTS), max_size=25).map("".join) | any_text
