"""Auto-labelling and the `review` strategy: `python -m benchmarks.finishing --data FOLDER`."""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from benchmarks import raw
from benchmarks.datasets import ROUNDS, SEEDS, Dataset, blobs, load, logistic, other_classes, split, table
from benchmarks.serving import answer, save, server, settle, timed, upload
from schemas.audits import NewAudit
from schemas.settings import settings
from service.catalog.answers import UPHELD, judge
from service.catalog.voting import Ballot
from service.loop.audits import risk_for
from tests.support.data import ids
from workers.encoders.text import embed_texts
from workers.learning.audit.freezing import freeze
from workers.learning.audit.guarantee import Plan, Promise, plan
from workers.learning.audit.sample import Sample, rare
from workers.learning.audit.verdict import Verdict, reach, unseen_share
from workers.learning.features import Features
from workers.learning.labels import Labels
from workers.learning.models import Prediction
from workers.learning.simulation import picks
from workers.learning.strategies import Query, select

TARGET, CLASS_LOSS = NewAudit().promise, NewAudit().class_loss
PRECISE = Promise(TARGET)
AUDIT = 400
MODELS = 10
# Labels in all, the audit included.
BUDGETS = {"usps": 600, "letter": 2000, "banking77": 1000, "mfeat": 500, "trec6": 1400, "digits": 500}
RARE_SETS = ("mammography-6000", "sms_rare")


@dataclass(frozen=True)
class Frozen:
    """A model's predictions for the rows that it has no label of."""

    prediction: Prediction
    truth: np.ndarray
    known: np.ndarray
    """Its labels, by class."""

    @classmethod
    def of(cls, features: Features, data: Dataset, labels: Labels) -> "Frozen":
        rest = np.setdiff1d(np.arange(len(data.y)), labels.rows)
        known = np.bincount(labels.codes, minlength=data.y.max() + 1)
        return cls(freeze("auto", features, labels, rest), data.y[rest], known)

    def draw(self, seed: int, promise: Promise = PRECISE, *, protect: bool = True) -> Plan:
        made = self.prediction
        dense = protect and rare(self.known + np.bincount(made.codes, minlength=len(self.known))).any()
        return plan(made.margin, made.confidence, promise, AUDIT, risk_for(0), seed, rare_class=bool(dense))

    def verdict(
        self,
        planned: Plan,
        answers: np.ndarray | None = None,
        unseen: float = 0,
        class_loss: float = CLASS_LOSS,
    ) -> Verdict:
        answers = self.truth[planned.audit] if answers is None else answers
        known = self.known + np.bincount(answers, minlength=len(self.known))
        sample = Sample(planned, [(c,) for c in range(len(known))], self.prediction.codes, answers, known)
        return reach(sample, np.ones(len(self.truth), bool), TARGET, class_loss, unseen)

    def coverage(self, verdict: Verdict) -> float:
        return len(verdict.proof.rows) / (len(self.truth) - AUDIT)

    def errors(self, verdict: Verdict) -> np.ndarray:
        """The true classes of the wrong automatic labels."""
        rows = verdict.proof.rows
        return self.truth[rows][self.truth[rows] != self.prediction.codes[rows]]

    def broken(self, verdict: Verdict) -> bool:
        return bool(len(self.errors(verdict)) > Promise(TARGET).tolerated(len(verdict.proof.rows)))


def _picked(features: Features, data: Dataset, labels: int, seed: int) -> Labels:
    *_, last = picks(features, data.truth, "auto", rounds=ROUNDS, size=labels // ROUNDS, seed=seed)
    return last


@cache
def _models(folder: Path | None, name: str) -> list[Frozen]:
    data = load(folder, [name])[name]
    features = data.features()
    return [
        Frozen.of(features, data, _picked(features, data, BUDGETS[name] - AUDIT, seed))
        for seed in range(MODELS)
    ]


def _runs(models: list[Frozen], runs: int) -> Iterator[tuple[Frozen, int]]:
    return ((models[seed % len(models)], seed) for seed in range(runs))


def guarantee(folder: Path | None) -> str:
    """Whole sets, labelled by `auto` in ten rounds. The last row's model learnt from shuffled labels."""
    lines = []

    def line(title: str, data: Dataset, budget: int, models: list[Frozen]) -> None:
        runs, allowed = [], int(Promise(TARGET).tolerated(len(data.y)))
        for model, seed in _runs(models, 100):
            one, whole = (
                model.verdict(model.draw(seed, to)) for to in (Promise(TARGET), Promise.of_errors(allowed))
            )
            by_accuracy = model.coverage(whole), len(model.errors(whole)) > allowed
            runs.append((model.coverage(one), model.broken(one), one.cause == "auditor", *by_accuracy))
        coverage, broken, blamed, whole_coverage, whole_broken = np.array(runs, float).T
        shares = np.median(coverage), np.mean(coverage == 0), broken.mean(), blamed.mean()
        shares += np.median(whole_coverage), whole_broken.mean()
        lines.append([title, f"{len(data.y):,}", f"{budget:,}", *(100 * np.array(shares))])

    for name, data in load(folder, list(BUDGETS)).items():
        line(name, data, BUDGETS[name], _models(folder, name))
    rng = np.random.default_rng(0)
    rows = rng.choice(len(data.y), BUDGETS[name] - AUDIT, replace=False)
    useless = Frozen.of(data.features(), data, Labels.single(rows, rng.permutation(data.y[rows])))
    line(f"{name}, useless model", data, BUDGETS[name], [useless])
    header = ["Median coverage, %", "Labelled nothing, %", "Promise broken, %", "Auditor blamed, %"]
    return table(
        ["Pool", "Items", "Human labels", *header, "`accuracy`: coverage, %", "`accuracy`: broken, %"], lines
    )


def rare_classes(folder: Path | None) -> str:
    """The share of all the rare class's items that get another's automatic label."""
    lines = []
    for name in RARE_SETS if folder else ():
        file = raw.read(Path(folder or "") / f"{name}.csv")
        data = file.data(
            **{"embedding": embed_texts(file.texts, settings().text_model)} if file.texts else {}
        )
        features, seldom, rng = data.features(), np.bincount(data.y).argmin(), np.random.default_rng(0)
        usual, rest = np.flatnonzero(data.y != seldom), np.flatnonzero(data.y == seldom)
        weak = [np.append(rng.choice(usual, 50, replace=False), rng.choice(rest)) for _ in range(MODELS)]
        blind = [rng.choice(len(data.y), 300, replace=False) for _ in range(MODELS)]
        for title, taught in (
            ("300 by `auto`", [_picked(features, data, 300, seed) for seed in range(MODELS)]),
            ("300 at random", [Labels.single(rows, data.y[rows]) for rows in blind]),
            ("50 and 1 rare", [Labels.single(rows, data.y[rows]) for rows in weak]),
        ):
            runs = []
            for model, seed in _runs(
                [Frozen.of(features, data, one) for one in taught if one.trainable], 100
            ):
                both = (
                    model.verdict(model.draw(seed)),
                    model.verdict(model.draw(seed, protect=False), class_loss=1),
                )
                runs.append(
                    [(model.coverage(one), np.sum(model.errors(one) == seldom) / len(rest)) for one in both]
                )
            (coverage, lost), (bare_coverage, bare_lost) = np.transpose(runs, (1, 2, 0))
            shares = [np.median(coverage), np.median(lost), np.mean(lost <= CLASS_LOSS)]
            lines.append(
                [name, title, *(100 * np.array([*shares, np.median(bare_coverage), np.median(bare_lost)]))]
            )
    header = ["Median coverage, %", "Median loss, %", "Runs that lost 10% at most, %"]
    return table(["Pool", "Labels", *header, "Unprotected: coverage, %", "Unprotected: loss, %"], lines)


def _slipping(model: Frozen, planned: Plan, rate: float, who: str, seed: int) -> tuple[Verdict, int]:
    """Simulated auditors, who slip to any other class. Also the answers asked for after the first, with controls."""
    rng, classes = np.random.default_rng(seed), len(model.known)
    truth, predicted = model.truth[planned.audit], model.prediction.codes[planned.audit].astype(str).tolist()
    votes: list[list[Ballot]] = [[] for _ in truth]
    due = list(range(AUDIT))
    for turn in count():
        for i in due:
            label = (truth[i] + (rng.random() < rate) * rng.integers(1, classes)) % classes
            votes[i].append(Ballot(str(turn) if who == "others" else "", "label", str(label), turn))
        answers = [judge(*pair, range(turn + 1)) for pair in zip(votes, predicted, strict=True)]
        due = [i for i, one in enumerate(answers) if one.mark == "unconfirmed"]
        if not due or who == "nobody":
            break
        due += [i for i, one in enumerate(answers) if one.mark in UPHELD and one.votes == 1][: len(due)]
    corrected, outvoted = (sum(one.mark == mark for one in answers) for mark in ("corrected", "overturned"))
    given = np.array([int(one.label or 0) for one in answers])
    return model.verdict(planned, given, unseen_share(AUDIT, outvoted, corrected)), sum(
        map(len, votes)
    ) - AUDIT


def slips(folder: Path | None) -> str:
    models, lines = _models(folder, "banking77" if folder else "digits"), []
    plans = [(model, model.draw(seed), seed) for model, seed in _runs(models, 100)]
    for rate, who in [
        (0, "nobody"),
        *((rate, who) for rate in (0.03, 0.1) for who in ("nobody", "others", "the same")),
    ]:
        runs = []
        for model, planned, seed in plans:
            verdict, asked = _slipping(model, planned, rate, who, seed)
            runs.append((model.coverage(verdict), model.broken(verdict), verdict.cause == "auditor", asked))
        coverage, broken, blamed, further = np.array(runs, float).T
        shares = 100 * np.array([np.median(coverage), coverage.mean(), broken.mean(), blamed.mean()])
        lines.append([f"{rate:.0%}", who, *shares, round(further.mean())])
    header = [
        "Median coverage, %",
        "Mean coverage, %",
        "Promise broken, %",
        "Auditor blamed, %",
        "Further answers",
    ]
    return table(["Slips", "Asked again", *header], lines)


def draw(_folder: Path | None) -> str:
    """Seconds over HTTP, on a synthetic pool with 1,000,000 items and 500 classes."""
    data = blobs(1_000_000, 64, 500)
    with server() as host:
        api = host.api
        upload(host, pool := api.new_pool(), save(host, data))
        answer(host, pool, data.y, range(50_000))
        settle(host)
        drawn, batch = timed(lambda: api.result(f"{pool}/auto-labels", {}))
        answer(host, pool, data.y, ids(batch))
        judged, run = timed(lambda: api.wait(api.all("/v1/jobs", kind="certify")[0])["result"])
    return table(["Drawing, s", "Judging, s", "Auto-labelled"], [[drawn, judged, f"{run['labelled']:,}"]])


def _flips_found(data: Dataset, seed: int) -> list[float]:
    """Flip a tenth of a pool's labels, and give the share of them that each method ranks in its top tenth."""
    from cleanlab.rank import get_label_quality_scores

    task, rng = split(data, seed), np.random.default_rng(seed)
    y, n, classes = task.pool.y.copy(), len(task.x), data.y.max() + 1
    flipped = rng.choice(n, n // 10, replace=False)
    y[flipped] = other_classes(y[flipped], classes, rng)
    y = np.unique(y, return_inverse=True)[1]

    tops = []
    for classifier in (LogisticRegression(max_iter=1000), logistic()):
        probabilities = cross_val_predict(classifier, task.x, y, cv=5, method="predict_proba")
        tops.append(np.argsort(get_label_quality_scores(y, probabilities))[: len(flipped)])
    labels = Labels.single(np.arange(n), y)
    query = Query(task.pool.features(), labels, np.empty(0, np.int64), np.ones(n, bool), len(flipped), seed)
    return [100 * float(np.isin(top, flipped).mean()) for top in [*tops, select("review", query).rows]]


def review(folder: Path | None) -> str:
    found = {
        name: np.mean([_flips_found(d, seed) for seed in SEEDS], axis=0) for name, d in load(folder).items()
    }
    found["Mean"] = np.mean(list(found.values()), axis=0)
    header = ["Flipped labels found, %", "cleanlab, C = 1", "cleanlab, C = 30", "`review`"]
    return table(header, [[name, *shares] for name, shares in found.items()])


PARTS = {"guarantee": guarantee, "rare": rare_classes, "slips": slips, "draw": draw, "review": review}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of .npz files (default: scikit-learn's digits)")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The least populated class")
    for part in args.parts:
        print(PARTS[part](args.data), flush=True)


if __name__ == "__main__":
    main()
