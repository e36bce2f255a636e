"""Labels from the folders that files lie in."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from schemas.problem import Refusal
from service.base.wording import quoted
from workers.readers.table import listed

_SPLIT = re.compile(r"(train|test|val|dev|eval|pred|holdout)(ing|id|idation)?(set|data)?")
_CONTAINER = re.compile(r"(image|img|photo|picture|pic|file|text|doc|sample|set|dataset|split)s?|data|raw")
_UNLABELLED = re.compile(r"\b(un|non|not( yet)?|no|to( be)?|without|needs?) ?(label|annotat)\w*")
_UNSORTED = re.compile(r"unsup|(un|not|to( be)?) ?(sort|classif|tag|categori)\w*")
"""Only as a whole name, since "unsorted waste" is a class."""
_SERIES = re.compile(
    r"(day|week|month|batch|part|session|run|fold|shard|cam|camera)[ _-]?\d+|\d{4}([ _-]?\d\d){2}"
)


def _words(name: str) -> list[str]:
    """Those that say more than that the folder holds files: `train` of `TrainImages_2017`."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return [word for word in words if not _CONTAINER.fullmatch(word)]


def _is_unlabelled(name: str) -> bool:
    said = " ".join(word for word in _words(name) if not _SPLIT.fullmatch(word))
    return bool(_UNLABELLED.search(said) or _UNSORTED.fullmatch(said))


def _are_splits(names: set[str]) -> bool:
    """As `train2017` and `images` are, or `seg_train` beside `seg_test`, but not `goods_train` beside `fast_train`."""
    each = [_words(name) for name in names]
    splits = [{split[1] for word in words if (split := _SPLIT.fullmatch(word))} for words in each]
    if not all(re.search(r"[^\W\d_]", name) for name in names):
        return False
    if not any(splits):  # `images` and `files` hold items, but `photo` beside `text` or `set1` may be a class
        return not any(each) and (
            len(names) < 2 or all(name.casefold().endswith(("s", "data")) for name in names)
        )
    are_bare = all(_SPLIT.fullmatch(word) for words in each for word in words)
    are_marked = all(found or not words for found, words in zip(splits, each, strict=True))
    return are_bare or (are_marked and len(set().union(*splits)) > 1)


def _candidates(folders: set[tuple[str, ...]]) -> dict[tuple[str, ...], list[int]]:
    """The levels of each folder's path that may be its class.

    A name is judged with its neighbours: `train` is a split beside `test`, and a class beside `bus`.
    """
    inside = defaultdict(set)
    for folder in folders:
        for level, name in enumerate(folder):
            inside[folder[:level]].add(name)
    wrapper: tuple[str, ...] = ()
    while len(inside[wrapper]) == 1 and inside[deeper := (*wrapper, *inside[wrapper])]:
        wrapper = deeper

    named = {at: {name for name in names if not _is_unlabelled(name)} for at, names in inside.items()}
    no_classes = {at for at, names in named.items() if _are_splits(names)}
    series = {at for at, names in named.items() if all(_SERIES.fullmatch(name.casefold()) for name in names)}
    found = {}
    for folder in folders:
        levels = [level for level in range(len(wrapper), len(folder)) if folder[:level] not in no_classes]
        found[folder] = [level for level in levels if folder[:level] not in series] or levels
    return found


def folder_labels(paths: Sequence[str], level: int | None) -> dict[str, str | None]:
    """The class of each file, by its path."""
    folders = {path: tuple(path.split("/")[:-1]) for path in paths}
    distinct = set(folders.values())
    candidates = {folder: [level - 1] for folder in distinct} if level else _candidates(distinct)
    # A folder around all the files says nothing of any.
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*distinct, strict=False))))
    classes: dict[tuple[str, ...], str | None] = {}
    for folder, levels in sorted(candidates.items()):
        names = [folder[at] for at in levels if at < len(folder)]
        if any(map(_is_unlabelled, folder[shared:] or folder[-1:])):
            names = []
        if names[1:]:
            raise Refusal(
                f"The class of the files in {quoted('/'.join(folder))} may be any of {listed(names)}. Set "
                f"folder_level to {' or '.join(str(at + 1) for at in levels)}.",
                field="folder_level",
            )
        classes[folder] = names[0].strip() or None if names else None
    return {path: classes[folder] for path, folder in folders.items()}
