import io
import json

import numpy as np


def blobs(n, classes=3, columns=4, seed=0, spread=0.3):
    """Items in well-separated classes, and the true label of each id."""
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(0).normal(size=(classes, columns)) * 3
    y = np.arange(n) % classes
    vectors = centres[y] + spread * rng.normal(size=(n, columns))
    items = [{"id": f"{seed}-{i}", "vector": vector.tolist()} for i, vector in enumerate(vectors)]
    return items, {item["id"]: f"class {c}" for item, c in zip(items, y, strict=True)}


def npz(**arrays):
    """`files=` for an upload."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return {"file": ("items.npz", buffer.getvalue())}


def ids(batch):
    return [item["id"] for item in batch["items"]]


def label(api, pool, truth, item_ids, **fields):
    return api.ok(
        "POST", f"{pool}/labels", {"labels": [{"id": i, "label": truth[i], **fields} for i in item_ids]}
    )


def export(api, pool, **params):
    reply = api.get(f"{pool}/export", params=params)
    assert reply.ok, reply.text
    return {record["id"]: record for record in map(json.loads, reply.content.splitlines())}
