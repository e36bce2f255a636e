"""CoNLL files: a token and its tag on each line, and an empty line after each sentence."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from schemas.files import FileOptions
from schemas.problem import Refusal
from service.base.markup import realigned
from service.base.tags import TAG, untagged
from service.base.wording import quoted
from workers.readers.records import Record, table_of
from workers.readers.table import Table, Target, key
from workers.readers.text_files import lines_of, open_text, report_on

_SUFFIXES = (".conll", ".conll03", ".iob", ".iob2", ".bio", ".bioes", ".bilou", ".bmes")
_DELIMITERS = "\t,;"
"""The first stands for spaces too. The others are those of a file that has been through a spreadsheet."""
_SAMPLE = 2_000
"""Lines from which the columns are told."""
_FACT = re.compile(r"#\s*(?:sent_)?(id|text)\s*=\s?(.*)")
_SENTENCE = re.compile(r"(?:[^\W\d]+[\s:#_.-]*)?\d+(?:\.0)?")
"""A cell that numbers a sentence, such as `7` or `Sentence: 7`."""
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_TOKENS = {"word", "words", "token", "tokens"}
_HEADINGS = {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags"}


def _unquoted(cells: list[str]) -> list[str]:
    """A writer of tables quotes every cell, or those that hold a quote or a delimiter. Other quotes are a token's."""
    quotes_all = not any(map(TAG.fullmatch, cells))
    return [
        cell[1:-1].replace('""', '"')
        if _QUOTED.fullmatch(cell) and (quotes_all or re.search('[",;]', cell[1:-1]))
        else cell
        for cell in cells
    ]


def _cells(line: str, delimiter: str) -> list[str]:
    """Of spaces, only plain ones divide a line: a token may be any other."""
    line = line.strip("\ufeff \r\n").rstrip("\t ")
    if delimiter != "\t":
        cells = [cell.strip(" ") for cell in next(csv.reader([line], delimiter=delimiter))]
    elif "\t" in line:
        cells = [cell.strip(" ") for cell in line.split("\t")]
        cells = _unquoted(cells) if '"' in line else cells
    else:
        return re.findall("[^ ]+", line)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_comment(cells: list[str]) -> bool:
    """A token may begin with # too, and has a tag."""
    if not cells or not cells[0].startswith("#"):
        return False
    if _FACT.match(" ".join(cells)):
        return not (re.fullmatch(r"\S+=\S*", cells[0]) and TAG.fullmatch(cells[-1]))
    return not any(map(TAG.fullmatch, cells[1:]))


def _is_token(cells: list[str]) -> bool:
    return bool(cells) and not cells[0].startswith("-DOCSTART-") and not _is_comment(cells)


def _is_header(cells: list[str]) -> bool:
    return len(cells) > 1 and not any(map(TAG.fullmatch, cells)) and not _HEADINGS.isdisjoint(map(key, cells))


def _tag_columns(rows: list[list[str]]) -> list[int]:
    """Those with tags in most lines, so that a slip is reported by its line."""
    return [
        at
        for at in range(min(max(map(len, rows), default=0), 20))
        if sum(bool(row[at:] and TAG.fullmatch(row[at])) for row in rows) > 0.8 * len(rows)
    ]


def _cell(cells: list[str], at: int | None) -> str:
    return cells[at] if at is not None and cells[at:] else ""


def _sentence_column(header: list[str], rows: list[list[str]]) -> int | None:
    """The one that numbers the sentences, on each token or only on the first."""
    at = next((at for at, name in enumerate(header) if name.startswith("sentence")), 0)
    marks = [_cell(row, at) for row in rows]
    if not (marks[0] and rows[0][2:] and all(map(_SENTENCE.fullmatch, filter(None, marks)))):
        return None
    return at if 2 * sum(later in ("", one) for one, later in pairwise(marks)) > len(rows) else None


def _sample(lines: list[str], delimiters: str = _DELIMITERS) -> tuple[str, list[str], list[list[str]]]:
    """The first delimiter that brings out tags, or else the first; any columns' names; and the tokens' cells."""

    def split_by(delimiter: str) -> tuple[list[str], list[list[str]]]:
        rows = [cells for line in lines if _is_token(cells := _cells(line, delimiter))]
        if not (rows and _is_header(rows[0])):
            return [], rows
        return list(map(key, rows[0])) if rows[1:] and len(rows[0]) == len(rows[1]) else [], rows[1:]

    delimiter = next((one for one in delimiters if _tag_columns(split_by(one)[1])), delimiters[0])
    return delimiter, *split_by(delimiter)


def is_conll(path: Path, suffix: str, options: FileOptions, target: Target) -> bool:
    """By its suffix or its first bytes, in any encoding. A pool of classes needs more to doubt that it is a table."""
    if suffix in _SUFFIXES:
        return True
    with path.open("rb") as file:
        start = file.read(2**14)
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode(errors="replace")
    lines = re.split(r"\r\n?|\n", text)[:_SAMPLE]
    if not target.task.marks_text:
        has_sentences = any(not line.strip() for line in text.strip().splitlines())
        if options.delimiter or options.text_column or not has_sentences:
            return False
    _, header, rows = _sample(lines, _DELIMITERS if target.task.marks_text else "\t")
    if not (columns := _tag_columns(rows)):
        return False
    is_even = max(Counter(map(len, rows)).values()) > 0.8 * len(rows)
    group = _sentence_column(header, rows)
    spaced = sum(any(" " in cell for at, cell in enumerate(row) if at != group) for row in rows)
    if not is_even or 2 * spaced > len(rows):
        return False
    tags = {row[at] for row in rows for at in columns if row[at:] and row[1:]}
    return "-DOCSTART-" in text or ("O" in tags and any(tag[1:] and TAG.fullmatch(tag) for tag in tags))


def _layout(
    header: list[str], rows: list[list[str]], options: FileOptions, notes: list[str]
) -> tuple[int, int | None, int | None]:
    """The columns of the tokens, the tags and the sentences' numbers.

    Where the first numbers the tokens, nested names follow the outer ones.
    """
    if not rows:
        raise Refusal("The file holds no tokens.")
    has_numbers = all(row[0].isdigit() and row[2:] for row in rows)
    group = _sentence_column(header, rows)
    is_numbered = has_numbers and group != 0 and rows[0][0] in ("0", "1")
    found, asked = _tag_columns(rows), (options.label_column or "").removeprefix("column_")
    if asked.isdecimal() and int(asked):
        tags = int(asked) - 1
    elif found:
        tags = found[0] if is_numbered else found[-1]
        if found[1:]:
            notes.append(
                f"The tags were read from column {tags + 1}. For another, set label_column to its number."
            )
    elif all(len(row) == 1 for row in rows):
        return 0, None, None
    else:
        raise Refusal(
            f"No column holds tags such as O, B-PER and I-PER. A line has {quoted(' '.join(rows[0]))}."
        )
    tokens = int(tags == 0 or ((is_numbered or group == 0) and tags > 1))
    return next((at for at, name in enumerate(header) if name in _TOKENS), tokens), tags, group


@dataclass(frozen=True)
class _Sentences:
    path: Path
    encoding: str
    delimiter: str
    tokens: int
    tags: int | None
    group: int | None
    label: str

    def _record(self, place: int, rows: list[list[str]], facts: dict[str, str]) -> dict[str, Any]:
        tags = ["O" if self.tags is None else row[self.tags] for row in rows]
        text, spans = untagged([row[self.tokens] for row in rows], tags)
        try:
            spans = realigned(spans, text, facts.setdefault("text", text))
        except ValueError as fault:
            raise Refusal(
                f"The sentence from line {place} is not the text in its comment: {fault}."
            ) from None
        return facts | ({} if self.tags is None else {self.label: spans})

    def _checked(self, place: int, cells: list[str]) -> list[str]:
        if self.tags is not None and not (
            len(cells) > max(self.tokens, self.tags)
            and cells[self.tokens]
            and TAG.fullmatch(cells[self.tags])
        ):
            raise Refusal(
                f"Line {place}, {quoted(' '.join(cells))}, is not a token with a tag such as O or B-PER in column "
                f"{self.tags + 1}."
            )
        return cells

    def _fact(self, line: str, cells: list[str]) -> dict[str, str]:
        """What a comment says of its sentence. A text keeps its own spacing."""
        whole = cells[0] if len(cells) == 1 else line.strip("\ufeff\r\n").rstrip(self.delimiter)
        fact = _FACT.fullmatch(whole)
        return {fact[1]: fact[2] if fact[1] == "text" else fact[2].strip()} if fact else {}

    def __call__(self) -> Iterator[Record]:
        rows: list[list[str]] = []
        facts: dict[str, str] = {}
        first = size = 0
        with open_text(self.path, self.encoding) as file:
            for place, line in enumerate(lines_of(file), 1):
                size += len(line)
                if (
                    line[0].isspace() and line.strip().lstrip(self.delimiter) == "O" and rows
                ):  # the token is a space
                    continue
                if _is_comment(cells := _cells(line, self.delimiter)):
                    facts |= self._fact(line, cells)
                    continue
                is_token = _is_token(cells)
                if rows and (
                    not is_token or (_cell(cells, self.group) not in ("", _cell(rows[0], self.group)))
                ):
                    yield first, self._record(first, rows, facts), size
                    rows, facts, size = [], {}, 0
                if is_token and (first or not _is_header(cells)):
                    first = first if rows else place
                    rows.append(self._checked(place, cells))
        if rows:
            yield first, self._record(first, rows, facts), size


def open_conll(path: Path, options: FileOptions, target: Target) -> Table:
    """A row for each sentence, numbered by its first line."""
    report = report_on(path, options.encoding, target)
    report.update(format="conll", tokenised=True)
    with open_text(path, report["encoding"]) as file:
        delimiter, header, rows = _sample(list(islice(lines_of(file), _SAMPLE)))
    layout = _layout(header, rows, options, report["notes"])
    sentences = _Sentences(path, report["encoding"], delimiter, *layout, options.label_column or "spans")
    return table_of(sentences, path.stat().st_size, report)
