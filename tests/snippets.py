"""Running the Python blocks of a Markdown page."""

import re

from tests.helpers import ROOT


def blocks_of(page, language="python"):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_page(page, languages="python"):
    """Runs the blocks in order, as one script, and returns its names."""
    names = {"__name__": "snippet"}
    exec(compile("\n".join(blocks_of(page, f"(?:{languages})")), str(page), "exec"), names)
    return names
