"""The rows that are most worth a call to an LLM: those that `auto` would pick, were its answers people's labels."""

from dataclasses import replace

import numpy as np

from workers.learning.knowledge import Knowledge
from workers.learning.labels import Labels
from workers.learning.models import informed
from workers.learning.numerics.linalg import spread_sample
from workers.learning.strategies import Query, Selection, select

CHECKS, CHECKED_SHARE = 60, 0.2
ANSWERS = 10_000


def checks(query: Query, answered: np.ndarray) -> np.ndarray:
    """Only labelled rows can show what a source deserves, so they are a fifth until it has answered `CHECKS`."""
    unchecked = query.labels.rows[~answered[query.labels.rows]]
    due = min(max(CHECKS - len(query.labels) + len(unchecked), 0), int(CHECKED_SHARE * query.size))
    return unchecked[spread_sample(len(unchecked), due, query.seed)]


def worth_asking(query: Query, source: str) -> Selection:
    """Free rows that the source has not predicted, and no copy of one that it has; then the `checks`."""
    features, labels, knowledge = query.features, query.labels, query.knowledge
    fingerprints = features.arrays["fingerprint"][:]
    own = [one for one in knowledge.sources if one.name == source]
    answered = np.isin(fingerprints, fingerprints[own[0].rows if own else labels.rows[:0]])
    checked = checks(query, answered)

    known = labels
    if knowledge and (said := informed.said_by(features, labels, knowledge).get(source)):
        known = _joined(labels, said.labels(spread_sample(len(said.rows), ANSWERS), labels.multi_label))
    free = query.free & ~answered & ~np.isin(fingerprints, fingerprints[labels.rows])
    rows = np.flatnonzero(free)
    free[np.delete(rows, np.unique(fingerprints[rows], return_index=True)[1])] = False
    others = knowledge.memo(
        ("without", source),
        lambda: Knowledge(knowledge.names, [one for one in knowledge.sources if one.name != source]),
    )
    rest = replace(query, labels=known, free=free, size=query.size - len(checked), knowledge=others)
    return Selection.ranked(np.concatenate([select("auto", rest).rows, checked]), "auto")


def _joined(labels: Labels, answers: Labels) -> Labels:
    """People's labels, and the answers for the other rows."""
    rows, first = np.unique(np.concatenate([labels.rows, answers.rows]), return_index=True)
    code_of = {members: code for code, members in enumerate(dict.fromkeys([*labels.sets, *answers.sets]))}
    codes = [
        np.array([code_of[one] for one in part.sets], np.int64)[part.codes] for part in (labels, answers)
    ]
    return Labels(rows, np.concatenate(codes)[first], list(code_of), labels.multi_label)
