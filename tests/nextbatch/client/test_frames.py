"""pandas is kept out of the server's own environment, where pyarrow and scikit-learn would start to use it."""

import subprocess

import pytest

from tests.support import slow
from tests.support.environments import new_environment

pytestmark = slow.INSTALLS

SCRIPT = """
import sys
import numpy as np
import pandas as pd
from nextbatch import BadArgument, Client

client, (name, form) = Client(), sys.argv[1:]

def added(frame, **options):
    pool = client.create_pool(f"{name}-{len(list(client.pools()))}", features={"text": "lexical"})
    return pool, pool.add(frame, **options).file.format

def labels(pool):
    return {item.id: item.label for item in pool.items()}

frame = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 3))).assign(label=["a", None, "b", "a"])
before = frame.copy()
pool, sent_as = added(frame)
assert (sent_as, pool.info().views) == (form, {"vector": 3}), sent_as
assert labels(pool) == {"0": "a", "1": None, "2": "b", "3": "a"}
pool.label(pd.Series(["c"], index=[1]))
pool.label(pd.DataFrame({"label": ["d"]}, index=[3]), replace=True)
assert labels(pool) == {"0": "a", "1": "c", "2": "b", "3": "d"}

pool, _ = added(frame.iloc[[2, 0]])
assert (labels(pool), pool.info().views) == ({"2": "b", "0": "a"}, {"vector": 3})
pool, _ = added(frame.assign(id=["007", "x", "y", "z"]).iloc[[2, 0]])
assert (labels(pool), pool.info().views) == ({"y": "b", "007": "a"}, {"vector": 3})
pool, _ = added(frame.assign(sku=list("wxyz")).set_index("sku"))
assert list(labels(pool)) == list("wxyz")
assert frame.equals(before)

vectors = pd.Series(list(np.ones((2, 1500))))
assert added(pd.DataFrame({"vector": vectors, "mixed": [1, "one"]}))[0].info().views == {"vector": 1500}
pool, _ = added(vectors, ids=pd.Index(["p", "q"]), labels=pd.Series([1, None], dtype="Int64"))
assert labels(pool) == {"p": "1", "q": None}
pool, _ = added(pd.Series(["a red door", "a blue door"], index=[5, 3]))
assert [(item.id, item.text) for item in pool.items()] == [("5", "a red door"), ("3", "a blue door")]
pool, _ = added(vectors.set_axis([7, 4]), labels=["a", "b"])
assert labels(pool) == {"7": "a", "4": "b"}
try:
    pool.label(pd.DataFrame({"PassengerId": [7], "label": ["c"]}, index=[4]))
except BadArgument as error:
    assert error.field == "id_column"
assert labels(pool) == {"7": "a", "4": "b"}

if form == "parquet":
    import polars as pl

    pool, sent_as = added(pl.DataFrame({"id": ["a", "b"], "vector": [[1.0, 2.0], [3.0, 4.0]], "label": ["x", None]}))
    assert (sent_as, labels(pool)) == (form, {"a": "x", "b": None})
"""


@pytest.mark.parametrize(("form", "libraries"), [("csv", ["urllib3<2"]), ("parquet", ["pyarrow", "polars"])])
def test_frames_keep_their_ids_and_labels(nextbatch, name, client_wheel, tmp_path, form, libraries):
    python = new_environment(tmp_path / "venv", client_wheel, "pandas", *libraries)
    ended = subprocess.run([python, "-c", SCRIPT, name, form], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
