"""The `nextbatch` command. Commands import what they need when they run, so that `--help` is quick."""

import os
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(help="0 takes any free port.")]
DataDir = Annotated[
    Path, typer.Option(envvar="NEXTBATCH_DATA_DIR", help="The folder for data and scratch files.")
]
QUEUES = "select,ingest,train,deliver"


@app.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = Path("nextbatch-data")) -> None:
    """Run the API, the workers and a broker."""
    os.environ["NEXTBATCH_DATA_DIR"] = str(data_dir)
    from cli import hosts

    hosts.run((host, port), QUEUES.split(","))


@app.command()
def api(host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = Path("nextbatch-data")) -> None:
    """Run the API alone."""
    os.environ["NEXTBATCH_DATA_DIR"] = str(data_dir)
    from cli import hosts

    hosts.run((host, port), [])


@app.command()
def worker(queues: str = QUEUES, data_dir: DataDir = Path("nextbatch-data")) -> None:
    """Run workers and a sweeper alone."""
    os.environ["NEXTBATCH_DATA_DIR"] = str(data_dir)
    from cli import hosts

    hosts.run(None, queues.split(","))
