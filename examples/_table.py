"""Texts and their labels from a CSV or TSV file."""

import argparse
import csv
import io
import re
import unicodedata
from decimal import Decimal

from _files import read_text

Rows = list[tuple[str, str]]


def read_table(args: argparse.Namespace) -> Rows:
    """The `(text, label)` rows. Column names may have any letter case."""
    lines = list(io.StringIO(read_text(args.file, args.encoding)))
    names = [args.text_column.strip().casefold(), args.label_column.strip().casefold()]
    above, separator, header = find_header(lines, names, args.file)
    quoting = csv.QUOTE_NONE if args.plain_quotes else csv.QUOTE_MINIMAL
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(lines[above:], delimiter=separator, quoting=quoting, strict=True)
    rows = []
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if not any(cells) or [cell.casefold() for cell in cells] == header:
                continue
            if any(cells[len(header) :]):
                raise ValueError(
                    f"more cells than the header has; quote a text that holds {separator!r}"
                )
            row = dict(zip(header, cells, strict=False))
            text, label = (row.get(name) for name in names)
            if not text or not label:
                raise ValueError(f"no {'label' if text else 'text'}")
            rows.append((text.replace("\xa0", " "), class_name(label)))
            last_line = above + reader.line_num
    except (csv.Error, ValueError) as error:
        hint = "; if quotes are part of the text, pass --plain-quotes" * isinstance(
            error, csv.Error
        )
        raise ValueError(f"{args.file}, line {above + reader.line_num}: {error}{hint}") from None
    if rows and re.fullmatch(r"(grand |sub)?(total|sum|count)s?:?", rows[-1][0], re.IGNORECASE):
        text, label = rows[-1]
        if all(label != other for _, other in rows[:-1]):
            raise ValueError(
                f"{args.file}, line {last_line}: {text!r} looks like a sum of the rows "
                "above, and no other row has its label. Delete that row."
            )
    return rows


def class_name(label: str) -> str:
    """One spelling for a class: "Good" is "good", and "1.0" and "1e+00" are "1"."""
    name = unicodedata.normalize("NFKC", label).casefold()
    if re.fullmatch(r"nan|#n/a|#[\w/]+[!?]", name):
        raise ValueError(f"the label {label!r} marks a missing value")
    if re.fullmatch(r"-?\d+(\.0+|(\.\d+)?e[+-]\d\d)", name):
        return f"{Decimal(name).normalize():f}"
    return name


def find_header(lines: list[str], names: list[str], path: str) -> tuple[int, str, list[str]]:
    """The first line that names both columns: its index, its separator and its cells."""
    for index, line in enumerate(lines[:50]):
        for separator in ",\t;|":
            header = [cell.strip(' "\n').casefold() for cell in line.split(separator)]
            if all(header.count(name) == 1 for name in names):
                cells = next(csv.reader([line], delimiter=separator))
                return index, separator, [cell.strip().casefold() for cell in cells]
    raise ValueError(
        f"{path} has no header that names {names[0]!r} and {names[1]!r} once each. Add one, give "
        "--text-column and --label-column, or check --encoding."
    )
