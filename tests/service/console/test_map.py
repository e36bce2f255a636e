import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from schemas.audits import HistoryPoint, Progress
from service.console import charts
from service.console.formats import percent
from tests.service.console.visitor import page_of
from tests.support.data import blobs, ids, label
from tests.support.servers import until
from tests.support.spans import corpus
from workers.jobs import map as mapping

quick = settings(derandomize=True, deadline=None, max_examples=25)


def spots(page):
    return sorted(
        spot for kind in ("labelled", "unlabelled") for some in page.dots(kind).values() for spot in some
    )


def purity(points, classes):
    """The share of points whose nearest other point has their class."""
    d2 = ((points[:, None] - points) ** 2).sum(axis=2) + np.diag(np.full(len(points), np.inf))
    return (classes[d2.argmin(axis=1)] == classes).mean()


def test_the_map_shows_labels_and_picks_and_holds_still_until_it_is_outgrown(api, visitor):
    items, truth = blobs(90)
    pool = api.new_pool(items)
    label(api, pool, truth, list(truth)[:30])
    batch = api.result(f"{pool}/batches", {"size": 7})
    first = visitor.mapped(page_of(pool))
    labelled = first.dots("labelled")
    assert [len(some) for some in labelled.values()] == [10, 10, 10] and len(spots(first)) == 90
    assert purity(np.concatenate(list(labelled.values())), np.repeat(range(3), 10)) == 1
    assert all(f"Rank {rank}: {i}" in first.text for rank, i in enumerate(ids(batch), 1))

    api.result(f"{pool}/items", {"items": blobs(6, seed=1)[0]})
    grown = spots(visitor.mapped(page_of(pool)))
    assert len(grown) == 96 and set(spots(first)) <= set(grown)
    api.ok("DELETE", f"{pool}/items/0-89")
    assert len(spots(visitor.open(page_of(pool)))) == 95
    until(lambda: api.all("/v1/jobs", pool=batch["pool"], kind="purge", status="succeeded"))
    assert set(spots(visitor.mapped(page_of(pool)))) <= set(grown)
    api.result(f"{pool}/items", {"items": blobs(60, seed=2)[0]})
    assert len(spots(visitor.mapped(page_of(pool)))) == 155
    placed = [job["result"]["placed"] for job in api.all("/v1/jobs", pool=batch["pool"], kind="map")]
    assert placed == [155, 0, 6, 90]


def test_an_open_page_queues_one_job_and_respects_its_cancelling(api, visitor):
    pool = api.new_pool(blobs(5)[0])
    name = api.ok("PATCH", pool, {"paused": True})["name"]
    for _ in range(3):
        assert "Waiting for the pool to be resumed" in visitor.open(page_of(pool)).text
    [job] = api.all("/v1/jobs", pool=name, kind="map")
    api.ok("POST", f"/v1/jobs/{job['id']}/cancel")
    api.ok("PATCH", pool, {"paused": False})
    assert "The map was not drawn" in visitor.open(page_of(pool)).text
    api.wait(api.ok("POST", f"/v1/jobs/{job['id']}/retry"))
    assert len(spots(visitor.mapped(page_of(pool)))) == 5
    assert len(api.all("/v1/jobs", pool=name, kind="map")) == 1


def test_a_map_whose_files_are_gone_is_drawn_again(server, api, visitor):
    path = page_of(api.new_pool(blobs(5)[0]))
    before = spots(visitor.mapped(path))
    indexes = [
        index for index in server.folder.glob("data/blobs/*/*/arrays.json") if "anchors" in index.read_text()
    ]
    assert indexes
    for index in indexes:
        index.unlink()
    assert until(lambda: spots(visitor.open(path))) == before


def test_rows_placed_by_their_neighbours_land_among_their_own_class():
    rng, classes = np.random.default_rng(0), np.arange(700) % 7
    x = (rng.normal(size=(7, 20))[classes] + 0.4 * rng.normal(size=(700, 20))).astype(np.float32)
    points = mapping.lay_out(x[:140])
    assert purity(np.concatenate([points, mapping.place(x[140:], x[:140], points)]), classes) > 0.98


@quick
@given(
    arrays(
        np.float32,
        st.tuples(st.integers(1, 20), st.integers(1, 3)),
        elements=st.integers(-9, 9),
        fill=st.nothing(),
    )
)
def test_any_small_pool_lies_within_the_square_with_copies_together(x):
    points = mapping.lay_out(np.concatenate([x, x[:1]]))
    assert ((points >= 0) & (points <= 1)).all() and (points[0] == points[-1]).all()
    placed = mapping.place(x + np.float32(0.3), x, points[:-1])
    assert ((placed > -1e-5) & (placed < 1 + 1e-5)).all()


shares = st.none() | st.floats(0, 1)


@quick
@given(
    st.lists(
        st.builds(HistoryPoint, labels=st.integers(2, 10**7), changed=shares, confidence=shares), min_size=1
    )
)
def test_any_history_fits_its_plots(points):
    for plot in charts.history(
        Progress(state="learning", history=points, audits=[], automatic=None, advice="")
    ):
        assert all(0 <= plot.x(labels) <= 100 and 0 <= plot.y(share) <= 100 for labels, share in plot.points)


@given(st.floats(0, 1, exclude_min=True, exclude_max=True), st.integers(0, 2))
@settings(derandomize=True, deadline=None)
def test_a_part_never_reads_as_none_or_all(share, digits):
    assert 0 < float(percent(share, digits).strip("<%")) < 100


def test_a_pool_of_spans_has_a_map(api, visitor):
    items, truth = corpus(40)
    pool = api.new_pool([*items, {"id": "empty", "text": ""}], task="spans", features={"text": "lexical"})
    label(api, pool, truth, list(truth)[:15])
    api.result(f"{pool}/models", {})
    picked = ids(api.result(f"{pool}/batches", {"size": 3}))
    page = visitor.mapped(page_of(pool))
    assert [sum(map(len, page.dots(kind).values())) for kind in ("labelled", "unlabelled")] == [15, 26]
    assert all(f"Rank {rank}: {one}" in page.text for rank, one in enumerate(picked, 1))
