"""Labels on what people really bring, beside forests and boosting: `python -m benchmarks.raw --data FOLDER`.

Files go through the service's own readers and encoders. Neural views and the peers' curves are cached in `--out`.
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.datasets import ROUNDS, SEEDS, Dataset, logistic, plain_features, table
from benchmarks.labels import labels_saved
from schemas.files import ItemFileOptions
from schemas.settings import settings
from service.base.images import decode
from service.tasks import named
from workers.encoders.columns import as_table, column_views, fit_columns
from workers.encoders.deep import load_image_embedder
from workers.encoders.images import image_views
from workers.encoders.languages import text_model_for
from workers.encoders.text import embed_texts
from workers.learning.labels import Labels
from workers.learning.models import predict
from workers.learning.numerics.rows import Arrays, spans
from workers.learning.simulation import picks
from workers.readers import Target, read_items

TABLES = ("adult", "diamonds", "hypothyroid", "mammography")
PEERS: dict[str, Callable[[int], Any]] = {
    "Logistic": lambda seed: logistic(),
    "Forest": lambda seed: RandomForestClassifier(100, random_state=seed),
    "Boosting": lambda seed: HistGradientBoostingClassifier(
        max_iter=60, max_leaf_nodes=8, min_samples_leaf=3, random_state=seed
    ),
}


@dataclass(frozen=True)
class File:
    """Some rows of a file: their labels, texts and images, and the views that need no network."""

    labels: list[Any]
    texts: list[str]
    images: list[Any]
    views: Arrays

    def data(self, **more: np.ndarray) -> Dataset:
        return Dataset(self.views | more, np.unique(self.labels, return_inverse=True)[1])


@cache
def read(path: Path, count: int | None = None, shuffled: bool = False, multi_label: bool = False) -> File:
    options = ItemFileOptions(folder_labels=path.suffix == ".zip")
    chunks = list(read_items(path, path.name, options, Target(named("classification", multi_label))).chunks)
    n = sum(map(len, chunks))
    rows = (np.random.default_rng(0).permutation(n) if shuffled else np.arange(n))[:count]

    def column(name: str) -> list[Any]:
        cells = [cell for chunk in chunks for cell in getattr(chunk, name) or ()]
        return [cells[row] for row in rows] if cells else []

    views = {name: np.concatenate([chunk.views[name] for chunk in chunks])[rows] for name in chunks[0].views}
    if as_table(chunks[0]) is not None:
        cells = pa.concat_tables(map(as_table, chunks)).take(rows)
        views |= column_views(fit_columns(cells), cells)
    return File(column("labels"), column("texts"), column("images"), views)


def _encoded(path: Path, encode: Callable[[], Arrays]) -> Arrays:
    if not path.exists():
        np.savez(path, **{f"view_{name}": view for name, view in encode().items()})
    with np.load(path) as file:
        return {key[5:]: file[key] for key in file if key.startswith("view_")}


def embedding(out: Path, name: str, texts: list[str], model: str | None = None) -> Arrays:
    """By the named model, or by the one that a pool would choose."""
    model = model or text_model_for(texts)
    path = out / f"{name}-{Path(model or '').name}.npz"
    return _encoded(path, lambda: {"embedding": embed_texts(texts, model)}) if model else {}


def _photo_views(contents: list[bytes]) -> Arrays:
    network, parts = load_image_embedder(settings().image_model), []
    for span in spans(len(contents), 50):
        images = [decode(content) for content in contents[span]]
        deep = network.embed([network.pixels(image) for image in images])
        parts += [image_views(image) | {"deep": vector} for image, vector in zip(images, deep, strict=True)]
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}


def _our_guesses(data: Dataset, size: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """After each round, the labelled rows and a class for every row."""
    features = data.features()
    for known in picks(features, data.truth, "auto", rounds=ROUNDS, size=size, seed=seed):
        yield known.rows, predict("auto", features, known).codes if known.trainable else known.codes[:1]


def _peer_guesses(peer: str, data: Dataset, size: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Margin sampling from a random start. Trees get a lone view's own columns, which they can cut."""
    [first, *others], rng = data.views.values(), np.random.default_rng(seed)
    x = plain_features(data, len(data.y)) if others or peer == "Logistic" else first
    known, margin = np.empty(0, np.int64), rng.random(len(x))
    for _ in range(ROUNDS):
        margin[known] = np.inf
        known = np.append(known, np.argsort(margin)[:size])
        guesses, margin = data.y[known[:1]], rng.random(len(x))
        if len(set(data.y[known])) > 1:
            model = PEERS[peer](seed).fit(x[known], data.y[known])
            chances = model.predict_proba(x)
            guesses = model.classes_[chances.argmax(axis=1)]
            margin = np.ptp(np.sort(chances)[:, -2:], axis=1) + 1e-9 * margin
        yield known, guesses


def curves(
    args: argparse.Namespace, name: str, data: Dataset, size: int, peer: str | None = None
) -> np.ndarray:
    """(3, rounds), in percent: the export's accuracy and macro F1, and the accuracy on the unlabelled rows."""
    runs = []
    for seed in args.seeds:
        path = args.out / f"{name}-{peer}-{seed}.json"
        if peer and path.exists():
            runs.append(json.loads(path.read_text()))
            continue
        pool = data.take(np.random.default_rng(seed).permutation(len(data.y)))
        runs.append([])
        for known, guesses in (
            _peer_guesses(peer, pool, size, seed) if peer else _our_guesses(pool, size, seed)
        ):
            export = np.broadcast_to(guesses, len(pool.y)).copy()
            export[known] = pool.y[known]
            right = export == pool.y
            runs[-1].append(
                [right.mean(), f1_score(pool.y, export, average="macro"), np.delete(right, known).mean()]
            )
        if peer:
            path.write_text(json.dumps(runs[-1]))
    return 100 * np.mean(runs, axis=0).T


def tables(args: argparse.Namespace) -> str:
    lines, means = [], []
    for name in TABLES:
        data = read(args.data / f"{name}.csv").data()
        *theirs, ours = (curves(args, name, data, 40, peer) for peer in [*PEERS, None])
        best = max(theirs, key=lambda curve: curve[0].mean())
        means.append([curve[:2].mean(axis=1) for curve in (*theirs, ours)])
        lines.append(
            [name, *(f"{a:.1f} / {f:.1f}" for a, f in means[-1]), f"{labels_saved(ours[0], best[0]):.2f}×"]
        )
    lines.append(["Mean", *(f"{a:.1f} / {f:.1f}" for a, f in np.mean(means, axis=0)), ""])
    return table(["Pool accuracy / macro F1, %", *PEERS, "Nextbatch", "Labels saved"], lines)


def trashnet(args: argparse.Namespace) -> Dataset:
    file = read(args.data / "trashnet.zip", 1000, shuffled=True)
    return file.data(**_encoded(args.out / "trashnet.npz", lambda: _photo_views(file.images)))


def photos(args: argparse.Namespace) -> str:
    data = trashnet(args)
    classic = {name: view for name, view in data.views.items() if name != "deep"}
    runs = {
        "Nextbatch: classic views and DINOv2 (the default)": (data.views, None),
        "Nextbatch: DINOv2 alone": ({"deep": data.views["deep"]}, None),
        "Nextbatch: classic views alone": (classic, None),
        "Logistic: classic views and DINOv2": (data.views, "Logistic"),
        "Logistic: DINOv2 alone": ({"deep": data.views["deep"]}, "Logistic"),
        "Forest: classic views and DINOv2": (data.views, "Forest"),
    }
    lines = []
    for title, (views, peer) in runs.items():
        accuracy = curves(args, f"trashnet-{len(views)}", replace(data, views=views), 20, peer)[0]
        lines.append([title, *accuracy[[0, 4, 9]], accuracy.mean()])
    return table(["Pool accuracy, %", "20 labels", "100", "200", "Mean"], lines)


def languages(args: argparse.Namespace) -> str:
    file = read(args.data / "thucnews_zh.csv", 2000)
    chosen, english = (
        file.data(**embedding(args.out, "thucnews", file.texts, model))
        for model in (None, settings().text_model)
    )
    runs = {
        "Nextbatch: the multilingual model and TF-IDF (the default)": (chosen, None),
        "Nextbatch: TF-IDF alone (`--lexical`)": (file.data(), None),
        "Nextbatch: an English model, forced, and TF-IDF": (english, None),
        "Logistic: the multilingual model and TF-IDF": (chosen, "Logistic"),
        "Forest: the multilingual model and TF-IDF": (chosen, "Forest"),
    }
    lines = [
        [title, *curves(args, "thucnews", data, 50, peer)[2, [1, 5]]] for title, (data, peer) in runs.items()
    ]
    return table(["Accuracy on unlabelled items, %", "100 labels", "300"], lines)


def _f1(truth: np.ndarray, guessed: np.ndarray) -> list[float]:
    return [f1_score(truth, guessed, average=mean, zero_division=0) for mean in ("micro", "macro")]


def _emotions(file: File, data: Dataset, seed: int) -> Sequence[list[float]]:
    marks = MultiLabelBinarizer().fit_transform(file.labels)
    distinct, codes = np.unique(marks, axis=0, return_inverse=True)
    truth = Labels(
        np.arange(len(marks)), codes, [tuple(np.flatnonzero(row).tolist()) for row in distinct], True
    )
    features = data.features()
    *_, known = picks(features, truth, "auto", rounds=ROUNDS, size=60, seed=seed)
    rest = np.setdiff1d(truth.rows, known.rows)
    predicted = predict("auto", features, known, rest)
    ours = MultiLabelBinarizer(classes=range(marks.shape[1])).fit_transform(predicted.sets)[predicted.codes]
    lines = [[*_f1(marks[rest], ours), (ours == marks[rest]).all(axis=1).mean(), predicted.confidence.mean()]]

    drawn, rest = np.split(np.random.default_rng(seed).permutation(len(marks)), [len(known)])
    for x in (plain_features(data, len(marks)), TfidfVectorizer(sublinear_tf=True).fit_transform(file.texts)):
        model = OneVsRestClassifier(LogisticRegression(class_weight="balanced")).fit(x[drawn], marks[drawn])
        chances = model.predict_proba(x[rest])
        theirs = (chances > 0.5) | (chances == chances.max(axis=1, keepdims=True))
        lines.append([*_f1(marks[rest], theirs), (theirs == marks[rest]).all(axis=1).mean(), np.nan])
    return lines


def emotions(args: argparse.Namespace) -> str:
    file = read(args.data / "goemotions.csv", multi_label=True)
    views = file.views | embedding(args.out, "goemotions", file.texts)
    runs = np.mean([_emotions(file, Dataset(views, np.empty(0)), seed) for seed in args.seeds], axis=0)
    titles = ("Nextbatch", "Logistic, on the same views", "Logistic, on full TF-IDF")
    lines = [
        [title, *("" if np.isnan(v) else f"{v:.3f}" for v in run)]
        for title, run in zip(titles, runs, strict=True)
    ]
    return table(["600 labels", "Micro F1", "Macro F1", "Whole set right", "Mean confidence"], lines)


PARTS = {part.__name__: part for part in (tables, photos, languages, emotions)}


def run(description: str | None, parts: Mapping[str, Callable[[argparse.Namespace], str]]) -> None:
    """The command of a benchmark on these files. They all share one cache."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the files that docs/benchmarks.md names")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks/raw"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", "Label not")  # about classes that a peer's random labels lack
    for part in args.parts:
        print(parts[part](args), flush=True)


if __name__ == "__main__":
    run(__doc__, PARTS)
