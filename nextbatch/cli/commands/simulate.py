"""`nextbatch simulate`: what each strategy would have saved on a file whose labels are known."""

import os
import re
import tempfile
from pathlib import Path
from typing import Annotated, get_args

import typer

from nextbatch.cli.failures import ExitCode, Failure
from nextbatch.cli.file_options import ItemReading, PoolKind
from nextbatch.cli.options import Json, reporting
from nextbatch.cli.terminal import note, progress, say, table
from nextbatch.cli.understood import show_reading
from nextbatch.client import writing
from nextbatch.schemas.names import Strategy

CHOICES = [name for name in get_args(Strategy) if name not in ("find", "review")]


def _names(strategies: str) -> list[str]:
    names = [name for name in dict.fromkeys(strategies.replace(",", " ").split()) if name != "random"]
    for name in set(names) - set(CHOICES):
        raise Failure(f"--strategies: {name!r} is not one of {', '.join(CHOICES)}.", ExitCode.USAGE)
    return [*names, "random"]


def _outputs(out: Path) -> tuple[Path, Path]:
    stem = out.with_suffix("") if out.suffix.lower() in (".png", ".csv") else out
    picture, figures = Path(f"{stem}.png"), Path(f"{stem}.csv")
    for path, mark in ((picture, b"Nextbatch"), (figures, b"strategy,(labels,accuracy|words,f1),")):
        writing.require_writable(path)
        if path.exists():
            with path.open("rb") as file:
                if not re.search(mark, file.read(256)):
                    raise Failure(f"{path} exists and is not from a simulation. Choose another --out.")
    return picture, figures


@reporting
def simulate(
    path: Annotated[
        Path, typer.Argument(metavar="FILE_OR_FOLDER", exists=True, help="As for `add`, with labels.")
    ],
    kind: PoolKind,
    reading: ItemReading,
    strategies: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help=f"To compare with random, from {', '.join(CHOICES[:-1])}. "
            "Default: auto and, for classes, margin.",
        ),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="How many batches.")] = 10,
    size: Annotated[
        int | None,
        typer.Option(
            min=1, help="Items in a batch, or for spans, words. Default: 10 items, or one a class; 500 words."
        ),
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Runs to average, each with another seed.")] = 3,
    out: Annotated[Path, typer.Option(help="Names the picture OUT.png and the table OUT.csv.")] = Path(
        "simulation"
    ),
) -> Json:
    """Compare strategies on a labelled file. Random picks run too. Needs no server."""
    from nextbatch.client import uploads
    from nextbatch.schemas.results import ItemsStored

    names, source = _names(strategies or "auto,margin"), uploads.source_of(path, note)
    picture, figures = _outputs(out)
    with tempfile.TemporaryDirectory(prefix="nextbatch-simulate-") as folder:
        # Limits and models apply as the user set them, but nothing may reach a real database or store.
        os.environ.update({f"NEXTBATCH_{name}_URL": "" for name in ("DATABASE", "BROKER", "BLOB")})
        os.environ["NEXTBATCH_DATA_DIR"] = folder
        from nextbatch.cli.simulation import chart, curves, scratch_pool, trials

        with progress(f"Reading {source.name}") as report:
            pool, read = scratch_pool.load(source, kind.fields(), reading.fields(), report)
        show_reading(ItemsStored.model_validate(read, from_attributes=True))
        task, trial = pool.pool.task, trials.of(pool, rounds, size)
        for name in names if strategies else ():
            task.allow_strategy(name, "--strategies")
        names = [name for name in names if name in task.strategies]
        say(trial.summary, "")
        with progress("Simulating") as report:
            found = curves.measure(trial, names, repeats, report)
    curves.write_table(found, units := trial.units, figures)
    chart.draw(found, units, path.resolve().name, picture)
    points = zip(found[0].labels, *(curve.accuracy for curve in found), strict=True)
    table((units.cost, *names), ([labels, *(f"{one:.1%}" for one in rest)] for labels, *rest in points))
    say(
        "",
        *(curves.verdict(curve, found[-1], units) for curve in found[:-1]),
        f"Wrote {picture} and {figures}.",
    )
    return {
        "picture": str(picture),
        "table": str(figures),
        "units": {"labels": units.cost, "accuracy": units.quality},
        "curves": [vars(curve) for curve in found],
    }
