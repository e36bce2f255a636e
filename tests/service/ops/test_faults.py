"""The short form of benchmarks/faults.py."""

import pytest

from benchmarks.faults import SETTINGS, trial
from tests.service.ops.services import Cluster
from tests.support import slow

pytestmark = slow.BREAKS


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("database", "faults"), [("postgres", 10), ("sqlite", 7)])
def test_nothing_is_lost_or_done_twice_through_faults(tmp_path, database, faults):
    with Cluster(tmp_path, database, **SETTINGS) as cluster:
        report = trial(cluster, jobs=30, labels=600, faults=faults, seed=0)
    assert report["broken promises"] == []
    assert report["attempts repeated"] and report["webhook attempts spurned"]
