import csv
import json
from pathlib import Path

import pyarrow.parquet as pq

from nextbatch import Pool
from tests.nextbatch.cli.files import fill, read_rows, write_points, write_rows
from tests.support.servers import until


def test_a_file_goes_through_sheets_to_an_export_that_knows_the_last_labels(nextbatch, name, truth):
    for number in (1, 2):
        nextbatch("next", name, "--size", 6, "--out", "batch.csv")
        fill("batch.csv", truth)
        assert nextbatch.json("label", name, "batch.csv")["stored"] == 6
        nextbatch("export", name, "--out", "labels.csv")
        assert nextbatch.json("status", name)["current_model"]["labels"] == 6 * number
    assert {row["id"]: row["label"] for row in read_rows("labels.csv")} == truth
    nextbatch("export", name, "--out", "labels.parquet")
    assert pq.read_table("labels.parquet")["id"].to_pylist() == list(truth)

    renamed = [f"{item_id}=other" for item_id, label in nextbatch.labels(name).items() if label == "class 0"]
    nextbatch("label", name, *renamed)
    assert {record["label"] for record in nextbatch.export(name).values()} == {"other", "class 1", "class 2"}
    assert nextbatch.json("status", name)["advice"] in nextbatch("status", name).stdout
    assert name in nextbatch("status").stdout
    assert nextbatch.json("next", name, "--strategy", "review", "--size", 2)["purpose"] == "review"

    assert len(nextbatch.export(name, "--model", "graph")) == 90
    assert nextbatch.json("status", name)["model"] == "auto"
    nextbatch("train", name, "--model", "graph", "--use")
    assert nextbatch.json("status", name)["model"] == "graph"


def test_pairs_skips_and_withdrawals_are_one_annotator_s_votes(nextbatch, host, name):
    write_rows("items.csv", [{"id": i, "vector": [n, 1]} for n, i in enumerate(["a", "b", "c", "?q=1"])])
    nextbatch("add", name, "items.csv")
    nextbatch("label", name, "a=<=50K", "?q=1=cat", "b=cat", "--skip", "c", "--annotator", "ann")
    nextbatch("label", name, "--withdraw", "b", "--annotator", "ann")
    assert nextbatch.labels(name) == {"a": "<=50K", "?q=1": "cat"}
    write_rows("more.csv", [{"id": "c", "label": "dog"}])
    nextbatch("label", name, "more.csv", "--annotator", "bo")
    votes = host.api.ok("GET", f"/v1/pools/{name}/items/c")["votes"]
    assert [(vote["annotator"], vote["kind"]) for vote in votes] == [("ann", "skip"), ("bo", "label")]

    assert "New classes: dgo" in nextbatch("label", name, "a=dgo", "--annotator", "ann").stdout
    nextbatch("rename-class", name, "dgo", "cat")
    assert nextbatch.labels(name)["a"] == "cat"

    assert "'z'" in nextbatch.error("label", name, "b=dog", "z=dog")
    assert "neither a file nor a pair" in nextbatch.error("label", name, "mistyped.csv", code=2)
    assert "b" not in nextbatch.labels(name)


def test_a_multi_label_pool_takes_several_classes_in_a_pair(nextbatch, name):
    write_points("points.csv", 9)
    nextbatch("add", name, "points.csv", "--multi-label", "--classes", 'red, "big, round"')
    nextbatch("label", name, "0-0=red", "0-0=big, round", "0-1=[]", "0-2=red|")
    assert {i: set(label) for i, label in nextbatch.labels(name).items()} == {
        "0-0": {"red", "big, round"},
        "0-1": set(),
        "0-2": {"red"},
    }
    assert "blue" in nextbatch.error("label", name, "0-3=red|blue")


def test_an_exhausted_pool_has_its_own_exit_code_until_a_batch_is_released(nextbatch, name, truth):
    batch = nextbatch.json("next", name, "--size", 90, "--strategy", "random")
    assert f"--batch {batch['id']}" in nextbatch.error("next", name, "--out", "batch.csv", code=6)
    assert not Path("batch.csv").exists()
    nextbatch("label", name, "0-0=cat")
    nextbatch("next", name, "--batch", batch["id"], "--out", "batch.csv")
    assert {row["id"] for row in read_rows("batch.csv")} == truth.keys() - {"0-0"}
    assert nextbatch.json("release", name) == {"released": [batch["id"]]}
    assert "which is released" in nextbatch.error("next", name, "--batch", batch["id"], code=6)
    assert len(nextbatch.json("next", name, "--size", 3)["items"]) == 3


def test_search_finds_items_of_the_example_s_class(nextbatch, name, truth):
    found = nextbatch.json("search", name, "0-0", "--not", "0-1", "--size", 5, "--out", "found.csv")
    assert [row["id"] for row in read_rows("found.csv")] == [hit["id"] for hit in found["items"]]
    assert [truth[hit["id"]] for hit in found["items"]] == ["class 0"] * 5


def test_an_audit_sheet_sets_off_auto_labelling_that_can_be_undone(nextbatch, name):
    truth = write_points("points.csv", 400)
    nextbatch("add", name, "points.csv")
    nextbatch("label", name, *(f"{item_id}={truth[item_id]}" for item_id in list(truth)[:15]))
    assert "--audit-size" in nextbatch.error("auto-label", "start", name, "--audit-size", 2)
    nextbatch("auto-label", "start", name, "--precision", 0.8, "--audit-size", 60, "--out", "audit.csv")
    assert nextbatch.json("release", name) == {"released": []}
    fill("audit.csv", truth)
    nextbatch("label", name, "audit.csv")
    automatic = [record for record in nextbatch.export(name).values() if record["source"] == "auto"]
    (run,) = nextbatch.json("auto-label", "list", name)
    assert len(automatic) == run["labelled"] > 200
    assert run["id"] in nextbatch("status", name).stdout
    with open("audit.csv", encoding="utf-8-sig", newline="") as sheet:
        slipped = next(csv.DictReader(sheet))["id"]
    nextbatch("label", name, f"{slipped}={min(set(truth.values()) - {truth[slipped]})}")
    nextbatch("auto-label", "recheck", name, "--out", "second.csv")
    fill("second.csv", truth)
    nextbatch("label", name, "second.csv", "--annotator", "second")
    shown = nextbatch("auto-label", "show", name).stdout
    assert all(words in shown for words in ("Proven: ", "estimated recall", "answered"))
    nextbatch("auto-label", "undo", name)
    assert nextbatch.json("status", name)["counts"]["auto"] == 0


def test_autopilot_keeps_the_settings_that_are_left_out(nextbatch, name, truth):
    nextbatch("autopilot", name, "--size", 10, "--strategy", "random")
    pilot = nextbatch.json("autopilot", name, "--refill-below", 3)["autopilot"]
    assert pilot == {"batch_size": 10, "refill_below": 3, "strategy": "random", "options": {}, "budget": None}
    until(lambda: nextbatch.json("status", name)["counts"]["leased"] == 10)
    assert nextbatch.json("autopilot", name, "--off")["autopilot"] is None


def test_an_export_replaces_only_an_export(nextbatch, name, truth):
    before = Path("points.csv").read_bytes()
    assert "--force" in nextbatch.error("export", name, "--out", "points.csv")
    assert Path("points.csv").read_bytes() == before
    for out in ("labels.jsonl", "labels.parquet") * 2:
        nextbatch("export", name, "--out", out)
    assert "--format" in nextbatch.error("export", name, "--out", "labels.xlsx", code=2)


def test_nothing_is_deleted_unasked_or_after_a_slip(nextbatch, name, truth):
    assert "90 items" in nextbatch.error("delete", name, code=2)
    nextbatch.error("delete", name, "--item", "0-0", "--item", "typo", "--yes", code=5)
    nextbatch.error("auto-label", "undo", name, "..", code=5)
    nextbatch("delete", name, "--item", "0-1", "--yes")
    assert nextbatch.export(name).keys() == truth.keys() - {"0-1"}
    nextbatch("delete", name, "--yes")
    assert json.loads(nextbatch("status", name, "--json", code=5).stdout)["error"]["status"] == 404


def test_a_key_reaches_its_workspace_in_its_role_until_it_is_revoked(nextbatch, name, truth):
    nextbatch("workspaces", "create", name)
    secret = nextbatch("keys", "create", "partner", "--workspace", name).stdout.strip()
    assert nextbatch.json("status", "--key", secret) == []
    nextbatch.error("keys", "list", "--key", secret, code=4)
    (key,) = nextbatch.json("keys", "list", "--workspace", name)
    nextbatch("keys", "revoke", key["id"])
    assert "NEXTBATCH_API_KEY" in nextbatch.error("status", "--key", secret, code=4)

    reader = nextbatch.json("keys", "create", "--role", "read")["key"]
    nextbatch("label", name, "0-0=a", "0-1=b")
    assert nextbatch.export(name, "--key", reader)["0-3"]["label"] == "a"


def test_find_reaches_next_and_autopilot(nextbatch, client, name, truth):
    examples = {label: item for item, label in truth.items()}
    client.pool(name).label({item: label for label, item in examples.items()})
    wanted = next(iter(examples))
    batch = nextbatch.json("next", name, "--size", 5, "--find", wanted)
    assert {truth[item["id"]] for item in batch["items"]} == {wanted}
    assert f"by find (class {wanted!r})" in nextbatch("autopilot", name, "--size", 2, "--find", wanted).stdout
    assert nextbatch.json("autopilot", name, "--size", 3)["autopilot"]["options"] == {"class": wanted}
    assert nextbatch.json("autopilot", name, "--strategy", "auto")["autopilot"]["options"] == {}
    assert "--find CLASS" in nextbatch.error("next", name, "--strategy", "find", code=2)
    nextbatch("autopilot", name, "--off")


def test_a_check_of_recall_runs_to_its_end_and_shows_in_status(nextbatch, client, name, truth):
    wanted, pool = next(iter(truth.values())), client.pool(name)
    assert "has no label yet" in nextbatch.error("recall", "check", name, wanted)
    pool.label({item: label for item, label in truth.items() if label == wanted})
    batch = nextbatch.json("recall", "check", name, wanted, "--target", 0.9, "--out", "check.csv")
    assert "Labels still needed to show 90%" in nextbatch("recall", "show", name).stdout
    pool.label({item["id"]: truth[item["id"]] for item in batch["items"]})
    assert "The target is met." in nextbatch("recall", "check", name, wanted, "--target", 0.9).stdout
    assert "That meets the target of 90%." in nextbatch("status", name).stdout
    assert nextbatch.json("status", name)["recall_checks"][0]["class"] == wanted


def test_corrections_behind_a_link_outlive_the_next_export(nextbatch, name, truth):
    corrected = b"id,label,source,confidence\r\n0-0,mended by hand,human,1.0\r\n"
    Path("shared.csv").write_bytes(corrected)
    Path("labels.csv").symlink_to("shared.csv")
    nextbatch("export", name, "--out", "labels.csv", "--no-wait")
    assert [path.read_bytes() for path in Path().glob("*.earlier-1.csv")] == [corrected]
    assert Path("labels.csv").is_symlink() and len(read_rows("shared.csv")) == 90


def test_an_export_of_some_sources_counts_only_those(nextbatch, name, truth):
    nextbatch("label", name, "0-0=a", "0-1=b")
    said = [
        nextbatch("export", name, "--out", "out.csv", "--no-wait", *source).stdout
        for source in ([], ["--source=human"], ["--source=auto"], ["--source=suggested,none"])
    ]
    assert said == [
        "Wrote 90 items to out.csv: 2 labelled by people.\n",
        "Wrote the items whose source is human to out.csv: 2 labelled by people.\n",
        "Wrote the items whose source is auto to out.csv: 0 labelled automatically.\n",
        "Wrote the items whose source is suggested or none to out.csv.\n",
    ]


def test_a_label_that_opens_a_dispute_says_so(nextbatch, name, truth):
    assert "disputed" not in nextbatch("label", name, "0-0=a", "0-1=a", "--annotator", "ann").stdout
    assert "Newly disputed: 1 item" in nextbatch("label", name, "0-0=b", "0-1=a").stdout


def test_a_verdict_is_shown_even_if_it_comes_at_once(nextbatch, client, name, monkeypatch):
    def label_and_dawdle(pool, *arguments, **options):
        stored = label(pool, *arguments, **options)
        until(lambda: not any(job.kind == "certify" for job in pool.unfinished_jobs()))
        return stored

    truth, label = write_points("points.csv", 300), Pool.label
    nextbatch("add", name, "points.csv")
    client.pool(name).label(dict(list(truth.items())[:15]))
    nextbatch("auto-label", "start", name, "--accuracy", 0.8, "--audit-size", 60, "--out", "audit.csv")
    fill("audit.csv", truth)
    monkeypatch.setattr(Pool, "label", label_and_dawdle)
    said = nextbatch("label", name, "audit.csv").stdout
    assert "The audit passed" in said and "80.0% is about the whole export" in said
    assert "audit" not in nextbatch("label", name, f"0-0={truth['0-0']}").stdout
