"""How many labels Nextbatch needs, beside scikit-activeml: `python -m benchmarks.labels --data FOLDER`."""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

from benchmarks import peers
from benchmarks.datasets import (
    ROUNDS,
    SEEDS,
    TEN,
    Dataset,
    blobs,
    load,
    logistic,
    other_classes,
    plain_features,
    split,
    table,
)
from workers.learning.labels import Labels
from workers.learning.models import predict
from workers.learning.simulation import picks

# {"test_accuracy": [...], "pool_accuracy": {classifier: [...]}}: percentages by round, averaged over seeds.
Curves = dict[str, Any]
Results = dict[str, dict[str, Curves]]

OURS = "nextbatch"
MANY = {"letter": 5000, "usps": 3000, "digits": 1000}
TITLES = {"random": "Random", "margin": "Margin", "badge": "BADGE", "falcun": "Falcun"}
TITLES |= {"typiclust": "TypiClust", "maxherding": "MaxHerding", OURS: "Nextbatch"}


def _averaged(runs: Sequence[tuple[list[float], dict[str, list[float]]]]) -> Curves:
    def mean(curves: list[list[float]]) -> list[float]:
        return (100 * np.mean(curves, axis=0)).round(2).tolist()

    pool = {key: mean([run[1][key] for run in runs]) for key in runs[0][1]}
    return {"test_accuracy": mean([run[0] for run in runs]), "pool_accuracy": pool}


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Expected calibration error, over ten bins of equal width."""
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def ours(data: Dataset, seeds: Sequence[int], strategy: str, model: str) -> Curves:
    runs, errors, gaps = [], [], []
    for seed in seeds:
        task = split(data, seed)
        features, y, test, pool = task.pool.features(), task.pool.y, [], []
        for known in picks(features, task.pool.truth, strategy, rounds=ROUNDS, size=task.batch, seed=seed):
            rest = np.setdiff1d(np.arange(len(y)), known.rows)
            right, confidence = np.zeros((2, len(rest)))
            if known.trainable:
                predicted = predict(model, features, known, rest)
                right, confidence = predicted.codes == y[rest], predicted.confidence
            test.append(task.test_accuracy(known.rows))
            pool.append((len(known) + right.sum()) / len(y))
            gaps.append(100 * np.mean(confidence - right))
        runs.append((test, {model: pool}))
        errors.append(calibration_error(confidence, right))
    return _averaged(runs) | {
        "calibration_error": float(np.mean(errors)),
        "confidence_gap": np.reshape(gaps, (-1, ROUNDS)).mean(axis=0).tolist(),
    }


def theirs(sets: dict[str, Dataset], seeds: Sequence[int], cache: Path) -> Results:
    """The peers' curves, from the cache where it has them."""
    known: Results = json.loads(cache.read_text()) if cache.exists() else {}
    for name, data in sets.items():
        if missing := [peer for peer in peers.PEERS if peer not in known.setdefault(name, {})]:
            tasks = {seed: split(data, seed) for seed in seeds}
        for peer in missing:
            known[name][peer] = _averaged([peers.run(peer, task, seed) for seed, task in tasks.items()])
            cache.write_text(json.dumps(known))
    return {name: {peer: known[name][peer] for peer in peers.PEERS} for name in sets}


def pool_curve(curves: Curves) -> np.ndarray:
    """A strategy is scored with the classifier that served it best on the set."""
    return np.array(max(curves["pool_accuracy"].values(), key=np.mean))


def best_peer(results: dict[str, Curves]) -> str:
    return max(peers.RELEASED, key=lambda peer: pool_curve(results[peer]).mean())


def labels_saved(our_curve: np.ndarray, peer_curve: np.ndarray) -> float:
    """The peer's labels over ours for its best accuracy so far: the geometric mean from the third round on.

    An accuracy that we never reach counts as reached in the last round, so a ratio below 1 is an upper bound.
    """
    reached, ratios = np.maximum.accumulate(our_curve), []
    for spent, target in list(enumerate(np.maximum.accumulate(peer_curve), 1))[2:]:
        at = int(np.searchsorted(reached, target))
        needed = max(at, 1) + (np.interp(target, reached[at - 1 : at + 1], [0, 1]) if 0 < at < ROUNDS else 0)
        ratios.append(spent / needed)
    return _geometric_mean(ratios)


def _geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.log(values).mean()))


def curve_tables(results: Results) -> str:
    def accuracies(title: str, curve: Callable[[Curves], Any], best: bool) -> str:
        rows = np.array([[np.mean(curve(by_peer[key])) for key in TITLES] for by_peer in results.values()])
        header = list(TITLES.values())
        if best:
            rows = np.insert(rows, -1, rows[:, 1:-1].max(axis=1), axis=1)
            header.insert(-1, "Best peer")
        lines = [
            [name, *row] for name, row in zip([*results, "Mean"], [*rows, rows.mean(axis=0)], strict=True)
        ]
        return table([title, *header], lines)

    saved = {
        name: [
            labels_saved(pool_curve(r[OURS]), pool_curve(r[key]))
            for key in ("random", "margin", best_peer(r))
        ]
        for name, r in results.items()
    }
    errors = [r[OURS]["calibration_error"] for r in results.values()]
    saved["Mean"] = [_geometric_mean(column) for column in zip(*saved.values(), strict=True)]
    lines = [
        [name, *(f"{ratio:.2f}×" for ratio in ratios), f"{error:.3f}"]
        for (name, ratios), error in zip(saved.items(), [*errors, np.mean(errors)], strict=True)
    ]
    return "\n".join(
        [
            accuracies("Pool accuracy, %", pool_curve, best=True),
            accuracies("Test accuracy, %", lambda curves: curves["test_accuracy"], best=False),
            table(["Labels saved against", "Random", "Margin", "Best peer", "Calibration error"], lines),
            table(
                ["Mean confidence minus accuracy, points", "Round 1", "2", "3", "5", "10"],
                [
                    [name, *(f"{r[OURS]['confidence_gap'][at]:+.0f}" for at in (0, 1, 2, 4, 9))]
                    for name, r in results.items()
                ],
            ),
        ]
    )


def plot(results: Results, sets: dict[str, Dataset], path: Path) -> None:
    from matplotlib.figure import Figure

    columns = min(5, len(results))
    rows = -(-len(results) // columns)
    figure = Figure(figsize=(max(5, 2.8 * columns), 2.6 * rows + 0.5), layout="constrained")
    for place, (name, by_peer) in enumerate(results.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        labels = sets[name].batch * np.arange(1, ROUNDS + 1)
        best = best_peer(by_peer)
        axes.plot(labels, pool_curve(by_peer[OURS]), color="#1d4ed8", linewidth=2.2, label="Nextbatch")
        axes.plot(labels, pool_curve(by_peer[best]), color="#d97706", label="Best peer (in brackets)")
        axes.plot(
            labels, pool_curve(by_peer["random"]), color="#6b7280", linestyle="--", label="Random picks"
        )
        axes.set_title(f"{name} ({TITLES[best]})", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.supxlabel("Labels", fontsize=10)
    figure.supylabel("Pool accuracy, %", fontsize=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def _under_noise(data: Dataset, seed: int, strategy: str) -> list[float]:
    task, rng = split(data, seed), np.random.default_rng(seed + 1000)
    features, y, classes = task.pool.features(), task.pool.y, data.y.max() + 1
    given = np.where(rng.random(len(y)) < 0.2, other_classes(y, classes, rng), y)
    *_, known = picks(features, Dataset({}, given).truth, strategy, rounds=ROUNDS, size=25, seed=seed)
    rest = np.setdiff1d(np.arange(len(y)), known.rows)
    clean, sifted = Labels.single(known.rows, y[known.rows]), known.take(known.codes == y[known.rows])
    models = (logistic(), SVC(C=10), RandomForestClassifier(random_state=seed))
    theirs = [model.fit(task.x[known.rows], known.codes).score(task.x[rest], y[rest]) for model in models]
    noisy, *others = (predict("auto", features, labels, rest) for labels in (known, sifted, clean))
    return [*theirs, *(np.mean(one.codes == y[rest]) for one in (noisy, *others)), noisy.confidence.mean()]


def wrong_labels(sets: dict[str, Dataset], seeds: Sequence[int]) -> str:
    """250 labels, of which a fifth are another class at random; scored on the other rows."""
    lines = []
    for strategy in ("random", "auto"):
        rows = 100 * np.mean(
            [[_under_noise(d, seed, strategy) for seed in seeds] for d in sets.values()], axis=1
        )
        rows = np.column_stack([rows[:, :3].max(axis=1), rows[:, 3:]])
        named = [*zip(sets, rows, strict=True), ("Mean", rows.mean(axis=0))]
        lines += [[f"{name}, `{strategy}` picks", *row] for name, row in named]
    header = [
        "Best of three peers",
        "`auto`",
        "Wrong labels removed",
        "Wrong labels corrected",
        "Mean confidence",
    ]
    return table(["Accuracy, %", *header], lines)


def many_labels(sets: dict[str, Dataset], seed: int) -> str:
    """The `auto` model beside two classifiers, on thousands of random labels; scored on the other rows."""
    lines = []
    for name in [name for name in MANY if name in sets]:
        data, count = sets[name].take(np.random.default_rng(seed).permutation(len(sets[name].y))), MANY[name]
        x, y, rest = plain_features(data, len(data.y)), data.y, np.arange(count, len(data.y))
        guesses = [model.fit(x[:count], y[:count]).predict(x[rest]) for model in (logistic(), SVC(C=10))]
        guesses.append(
            predict("auto", data.features(), Labels.single(np.arange(count), y[:count]), rest).codes
        )
        lines.append([name, f"{count:,}", *(100 * np.mean(guess == y[rest]) for guess in guesses)])
    return table(["Accuracy, %", "Labels", "Logistic regression", "RBF SVM", "`auto`"], lines)


def rare_classes(sets: dict[str, Dataset], seeds: Sequence[int]) -> str:
    """Thin a quarter of the classes to 0.02% of the pool each, and count those found in 10 batches of 20."""
    lines = []
    large = {name: data for name, data in sets.items() if len(data.y) > 9000}
    for name, data in {"synthetic": blobs(100_000, 32, 20), **large}.items():
        classes, found = data.y.max() + 1, {"random": 0, "auto": 0}
        for seed in seeds:
            rng = np.random.default_rng(seed)
            rare = rng.choice(classes, classes // 4, replace=False)
            common = np.flatnonzero(~np.isin(data.y, rare))
            each = max(1, round(len(common) * 0.0002))
            kept = [rng.choice(np.flatnonzero(data.y == c), each, replace=False) for c in rare]
            pool = data.take(rng.permutation(np.concatenate([common, *kept])))
            features = pool.features()
            for strategy in found:
                *_, last = picks(features, pool.truth, strategy, rounds=10, size=20, seed=seed)
                found[strategy] += np.isin(rare, last.classes).sum()
        lines.append([name, each, len(seeds) * (classes // 4), *found.values()])
    return table(
        ["Pool", "Items in a rare class", "Rare classes", "Found at random", "Found by `auto`"], lines
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of .npz files (default: scikit-learn's digits)")
    parser.add_argument("--sets", nargs="+", default=TEN, help="the files to use, without .npz")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--strategy", default="auto")
    parser.add_argument("--model", default="auto")
    parser.add_argument(
        "--parts", nargs="+", choices=(parts := ["curves", "noise", "many", "rare"]), default=parts
    )
    parser.add_argument("--peers", type=Path, help="the peers' curves, as an earlier run cached them")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    sets, tables = load(args.data, args.sets), []

    if "curves" in args.parts:
        if small := [name for name, data in sets.items() if 0.7 * len(data.y) < ROUNDS * data.batch + 1]:
            parser.error(f"too few rows for {ROUNDS} rounds in: {', '.join(small)}")
        cache = args.peers or args.out / f"peers-{'-'.join(map(str, args.seeds))}.json"
        results = theirs(sets, args.seeds, cache)
        for name, data in sets.items():
            results[name][OURS] = ours(data, args.seeds, args.strategy, args.model)
        (args.out / "curves.json").write_text(json.dumps(results))
        plot(results, sets, args.out / "learning-curves.png")
        tables.append(curve_tables(results))
    if "noise" in args.parts:
        tables.append(wrong_labels(sets, args.seeds))
    if "many" in args.parts:
        tables.append(many_labels(sets, args.seeds[0]))
    if "rare" in args.parts:
        tables.append(rare_classes(sets, args.seeds))
    (args.out / "labels.md").write_text(report := "\n".join(tables))
    print(report)


if __name__ == "__main__":
    main()
