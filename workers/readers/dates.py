"""Dates and times from cells, as seconds since the epoch."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.base.wording import quoted
from workers.readers.numbers import Notation, gaps, is_typed_number, matches
from workers.readers.table import Column, Rows, strings

_DAY_FIRST = r"^\s*((1[3-9]|[23]\d)[/-]\d\d?[/-]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4})(\s|$)"
_MONTH_FIRST = r"^\s*\d\d?[/-](1[3-9]|[23]\d)[/-]\d\d(\d\d)?(\s|$)"
_EITHER = r"^\s*\d\d?[/-]\d\d?[/-]\d{4}(\s|$)"
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def iso_seconds(text: str) -> float:
    """A time without a zone is taken as UTC."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def is_day_first(columns: Iterable[Column]) -> bool | None:
    """The order of the dates that can be read only one way, if there are any."""
    for column in columns:
        if not is_typed_number(column):
            cells = strings(column)
            days, months = matches(cells, _DAY_FIRST).sum(), matches(cells, _MONTH_FIRST).sum()
            if days != months:
                return bool(days > months)
    return None


def read_dates(rows: Rows, name: str, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """Seconds, with NaN for any other cell, and the indices of the cells that are neither dates nor gaps."""
    cells = pc.utf8_trim_whitespace(strings(rows.columns[name]))
    seconds = np.full(len(cells), np.nan)
    iso = np.flatnonzero(matches(cells, r"^\d{4}[-/]\d\d[-/]\d\d"))
    for index, cell in zip(iso.tolist(), cells.take(iso).to_pylist(), strict=True):
        with suppress(ValueError):
            seconds[index] = iso_seconds(cell.replace("/", "-"))
    if notation.day_first is None and (unsure := matches(cells, _EITHER)).any():
        index = int(unsure.argmax())
        fault = f"{quoted(cells[index])} may have the day or the month first. Set day_first to true or false."
        raise rows.refusal(index, name, fault, "day_first")
    days = ["%d %b %y", "%d %b %Y", "%b %d %Y"]
    if notation.day_first is not None:
        order = "%d %m" if notation.day_first else "%m %d"
        days = [f"{order} %y", f"{order} %Y", *days]
    left = np.flatnonzero(np.isnan(seconds) & matches(cells, r"^\w{1,9}[ ./-]+\w{1,9}[ ,./-]+\d\d"))
    spaced = pc.replace_substring_regex(cells.take(left), r"[ ,./-]+", " ")
    for form in (day + time for day in days for time in _TIMES):
        parsed = pc.strptime(spaced, form, "s", error_is_null=True).cast(pa.int64())
        seconds[left] = parsed.to_numpy(zero_copy_only=False)
        failed = np.isnan(seconds[left])
        left, spaced = left[failed], spaced.filter(failed)
    return seconds, np.flatnonzero(np.isnan(seconds) & ~gaps(cells, notation))
