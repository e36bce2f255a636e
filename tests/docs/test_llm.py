"""docs/llm.md, followed word for word, with a simulated LLM and a simulated annotator."""

import csv
import os
import random
import re
import subprocess
from itertools import product
from pathlib import Path

import pyarrow.parquet as pq

from tests.service.ops.scenes import new_workspace
from tests.support import slow
from tests.support.environments import ROOT
from tests.support.llm import Llm, answering
from tests.support.servers import NEXTBATCH

pytestmark = slow.MANY

PAGE = (ROOT / "docs/llm.md").read_text()
TROUBLES = {
    "card": ["my card was declined", "I lost my card", "the chip is broken", "my PIN is blocked"],
    "delivery": [
        "my parcel is late",
        "the courier never came",
        "tracking shows nothing",
        "the box went astray",
    ],
    "refund": [
        "I want my money back",
        "please reimburse me",
        "I was charged twice",
        "cancel it and repay me",
    ],
}
TRUTH = {
    f"{greeting} {trouble} {when}.": name
    for name, troubles in TROUBLES.items()
    for greeting, trouble, when in product(
        ["Hello,", "Help:", "Sorry, but", "Good morning,", "Urgent:", "Dear team,"],
        troubles,
        ["today", "again", "this week", "since Monday", "once more", "now", "already"],
    )
}


def fill_in(sheet):
    rows = list(csv.DictReader(sheet.open(encoding="utf-8-sig", newline="")))
    with sheet.open("w", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(row | {"label": TRUTH[row["text"]]} for row in rows)
    return rows


def test_a_csv_and_an_llm_come_to_a_certified_export(hosts, tmp_path):
    def four_in_five(text):
        rng = random.Random(text)
        return TRUTH[text] if rng.random() < 0.8 else rng.choice(sorted(TROUBLES.keys() - {TRUTH[text]}))

    host, said, sheets = hosts("sqlite"), [], {}
    (tmp_path / "classes.csv").write_text(re.search(r"```csv\n(.*?)```", PAGE, re.S)[1])
    (tmp_path / "tickets.csv").write_text("text\n" + "".join(f'"{text}"\n' for text in TRUTH))
    environment = {
        "PATH": f"{Path(NEXTBATCH).parent}:{os.environ['PATH']}",
        "XDG_STATE_HOME": str(tmp_path / "state"),
        "NEXTBATCH_URL": host.url,
        "NEXTBATCH_API_KEY": new_workspace(host)[1].headers["Authorization"].split()[1],
    }
    add, settings, *steps = re.findall(r"```sh\n(.*?)```", PAGE, re.S)
    with Llm(answering(four_in_five)) as llm:
        settings = settings.replace("http://127.0.0.1:8080/v1", llm.url)
        for step in (add, *steps):
            if "label tickets rest.csv" in step and "rest.csv" not in sheets:
                continue
            command = ["bash", "-ec", settings + step]
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0 or ("rest.csv" in step and "Nothing is left" in done.stderr), (
                done.stderr
            )
            said.append(done.stdout)
            for name in re.findall(r"Fill in the label column of (\S+),", done.stdout):
                sheets[name] = fill_in(tmp_path / name)
    assert len(llm.bodies) == 300
    assert all(row["suggestion"] and row["alternatives"] for row in sheets["batch.csv"])
    assert not any(row["suggestion"] for row in sheets["audit.csv"])
    assert 60 < float(re.search(r"^my-model .* ([\d.]+)%$", said[-2], re.M)[1]) < 95
    assert float(re.search(r"the finished export is at least ([\d.]+)% right", said[-2])[1]) >= 95
    rows = pq.read_table(tmp_path / "train.parquet").to_pylist()
    assert len(rows) == len(TRUTH) and sum(row["source"] == "auto" for row in rows) > len(rows) / 3
    assert sum(row["label"] == TRUTH[row["text"]] for row in rows) >= 0.95 * len(rows)
    assert said[-1].splitlines()[1].split()[1] == "delivery"
