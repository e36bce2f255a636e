import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.datasets import blobs
from tests.support import slow
from workers.learning.labels import Labels
from workers.learning.models import predict
from workers.learning.numerics import parallel


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 5), st.integers(0, 20))
def test_results_come_in_order_and_work_keeps_only_a_little_ahead(threads, count):
    begun, taken = [], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parallel, "threads", threads)
        for pair in parallel.each(lambda part: begun.append(part) or -part, range(count)):
            taken.append(pair)
            assert len(begun) <= len(taken) + threads
    assert taken == [(part, -part) for part in range(count)]


def test_work_within_work_stays_on_its_thread_and_an_error_leaves_no_thread_behind(monkeypatch):
    monkeypatch.setattr(parallel, "threads", 2)
    before = set(threading.enumerate())

    def outer(part):
        inner = {ident for _, ident in parallel.each(lambda _: threading.get_ident(), range(3))}
        assert inner == {threading.get_ident()} != {threading.main_thread().ident}
        return 1 / (part - 5)

    with pytest.raises(ZeroDivisionError):
        parallel.run(outer, range(100))
    assert set(threading.enumerate()) <= before


@slow.MANY
@pytest.mark.parametrize("kind", ["auto", "semal"])
def test_predictions_do_not_depend_on_the_threads(monkeypatch, kind):
    data, found = blobs(9000, 8, 3), []
    for threads in (1, 3):
        monkeypatch.setattr(parallel, "threads", threads)
        found.append(predict(kind, data.features(), Labels.single(np.arange(300), data.y[:300])))
    assert np.array_equal(found[0].codes, found[1].codes)
    assert np.array_equal(found[0].confidence, found[1].confidence)
