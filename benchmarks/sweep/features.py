"""Every feature, with its call in each interface that has it, in the order of a pool's life."""

from collections.abc import Iterator
from functools import partial
from itertools import count, islice

from benchmarks.serving import settle
from benchmarks.sweep.user import User, number
from tests.support.llm import Llm, answering

BATCH = 50


def fill(user: User, items: int, labels: int) -> None:
    """The other interfaces fill a twin of the pool."""
    file, name, twin = (
        user.made.write(user.host.folder / "items", range(items)),
        user.name,
        f"{user.name}-twin",
    )
    user.suffix = ".jpg" if file.suffix == ".zip" else ""
    create = partial(user.client.create_pool, **user.made.fields)
    user.time("Add the items", partial(create, twin), cli=lambda: user.run("add", twin, file))
    user.time("Delete the pool", cli=lambda: user.run("delete", twin, "--yes"))
    user.time("Add the items", partial(create, twin), python=lambda: user.client.pool(twin).add(file))
    user.time("Delete the pool", python=user.client.pool(twin).delete)
    user.time("Add the items", partial(create, name), http=lambda: user.post_file(f"{user.path}/items", file))
    user.time_now("First batch after that", "http", lambda: user.post("batches", size=BATCH))
    user.release()
    parts = [range(at, labels, 4) for at in range(4)]
    votes, truth, *sheets = user.votes(parts[0]), user.truth(parts[1]), *map(user.sheet, parts[2:])
    user.time(
        "Send a quarter of the labels",
        http=lambda: user.api.ok("POST", f"{user.path}/labels", {"labels": votes}),
        python=lambda: user.pool.label(truth),
        cli=lambda: user.run("label", name, sheets[0]),
        console=lambda: user.submit("labels", {"file": ("sheet.csv", sheets[1].read_bytes())}),
    )


def learn(user: User, fresh: Iterator[int]) -> None:
    name, is_spans, wanted = user.name, "task" in user.made.fields, user.made.classes[0]
    user.time(
        "Retrain",
        http=lambda: user.post("models"),
        python=user.pool.train,
        cli=lambda: user.run("train", name),
    )
    for kind in () if is_spans else ("semal", "mv-bmal", "mred", "graph"):
        user.time(f"Retrain `{kind}`", http=partial(user.post, "models", kind=kind))

    def new_labels() -> None:
        """So that no batch reuses the last one's model."""
        user.release()
        user.pool.label(user.truth(islice(fresh, 5)))

    others = () if is_spans else ("mred", "mv-bmal", "margin", "find")
    for strategy in ("auto", *others, "random", "review"):
        options = {"class": wanted} if strategy == "find" else {}
        words = ("--find", wanted) if options else ("--strategy", strategy)
        pick = partial(user.post, "batches", size=BATCH, strategy=strategy, options=options)
        user.time(f"First `{strategy}` batch", http=pick)
        user.time(
            f"`{strategy}` batch",
            new_labels if strategy == "auto" else user.release,
            http=pick,
            python=partial(user.pool.next, BATCH, strategy=strategy, options=options),
            cli=partial(user.run_out, "next", name, "--size", BATCH, *words),
            console=partial(user.submit, "batches", size=BATCH, strategy=strategy, **options),
        )
    user.release()
    user.time(
        "Search",
        http=lambda: user.post("searches", positive=[user.id(0)], size=20),
        python=lambda: user.pool.search(user.id(0)),
        cli=lambda: user.run("search", name, user.id(0)),
    )


def look(user: User, last: int) -> None:
    name, pool, wanted = user.name, user.pool, user.made.classes[0]
    user.time("Draw the map", console=lambda: (user.open(""), settle(user.host)))
    user.time(
        "Status",
        http=lambda: (user.get(""), user.get("/progress")),
        python=lambda: (pool.info(), pool.progress()),
        cli=lambda: user.run("status", name),
        console=lambda: user.open(""),
    )
    user.time(
        "Classes",
        http=lambda: user.get("/classes"),
        python=lambda: list(pool.classes()),
        cli=lambda: user.run("classes", name),
        console=lambda: user.open("/classes"),
    )
    filters = {
        "A page of items": {},
        "Items of a class": {"label": wanted},
        "Disputed items": {"state": "disputed"},
        "Automatic items": {"state": "auto"},
        "Find the last item by its words": {"q": user.id(last)},
    }
    for feature, query in filters.items():
        user.time(
            feature,
            http=partial(user.get, "/items", **query),
            python=lambda query=query: next(pool.items(**query), None),
            console=partial(user.open, "/items", **query),
        )
    for step in ("/batches", "/annotators", "/auto-labels", "/destinations"):
        user.time(f"Read `{step}`", http=partial(user.get, step), console=partial(user.open, step))
    for path in ("/pools", "/jobs", "/deliveries"):
        user.time(
            f"Read `{path}`",
            http=partial(user.api.ok, "GET", "/v1" + path),
            console=partial(user.browser.open, path),
        )
    user.time("Overview", python=user.client.metrics, console=lambda: user.browser.open("/"))


def export(user: User) -> None:
    every = ("content", "votes", "alternatives")
    forms = [("jsonl", ()), ("csv", ()), ("parquet", ()), ("parquet", every)]
    for form, parts in forms + [("conll", ())] * ("task" in user.made.fields):
        query = {"format": form} | ({"include": ",".join(parts)} if parts else {})
        words = ("--include", query["include"]) if parts else ()
        user.time(
            f"Export {form}" + " with everything" * bool(parts),
            http=partial(user.get, "/export", **query),
            python=partial(user.pool.export_to, user.host.folder / f"out.{form}", include=parts, force=True),
            cli=partial(user.run_out, "export", user.name, *words, suffix=form),
            console=partial(user.open, "/export", **query),
        )
    user.time("Export as objects", python=lambda: sum(1 for _ in user.pool.export()))


def finish(user: User) -> None:
    name, pool, wanted = user.name, user.pool, user.made.classes[0]
    if "task" not in user.made.fields:
        user.time(
            "Draw a check of recall",
            user.release,
            http=lambda: user.post("recall-checks", **{"class": wanted}),
            python=lambda: pool.check_recall(wanted),
            cli=lambda: user.run_out("recall", "check", name, wanted),
            console=lambda: user.submit("recall", **{"class": wanted}),
        )
    user.time(
        "Draw an audit",
        user.release,
        http=lambda: user.post("auto-labels", precision=0.9),
        python=lambda: pool.auto_label(precision=0.9),
        cli=lambda: user.run_out("auto-label", "start", name, "--precision", 0.9),
        console=lambda: user.submit("auto-labels", promise=0.9),
    )
    answers = user.truth(number(item.id) for item in user.client.batch(next(pool.batches("open")).id).items)
    user.time(
        "From its last answer to the verdict",
        python=lambda: (pool.label(answers), user.client.wait(next(pool.jobs(kind="certify")).id)),
    )


def use(user: User, items: int, more: range) -> None:
    name, pool, folder = user.name, user.pool, user.host.folder
    new = user.made.write(folder / "new", more[:100])
    suggest = partial(user.post_file, f"{user.path}/suggestions", new)
    user.time("First suggestions", http=suggest)
    user.time(
        "Suggest for new items",
        http=suggest,
        python=lambda: pool.suggest(new),
        cli=lambda: user.run_out("suggest", name, new),
    )
    said = user.sheet(range(items))
    user.time(
        "Add a prediction for every item",
        http=lambda: user.post_file(f"{user.path}/predictions", said, source="old", replace=True),
        python=lambda: pool.add_predictions(said, source="old", replace=True),
        cli=lambda: user.run("predictions", name, said, "--source", "old", "--replace"),
    )
    user.time("Retrain with them", python=pool.train)
    user.time("`auto` batch with them", python=lambda: pool.next(BATCH))
    user.time(
        "Shortlist",
        http=lambda: user.post("shortlists", source="new", size=BATCH),
        python=lambda: pool.shortlist("new", BATCH),
    )
    if user.made.has_texts and "task" not in user.made.fields:
        with Llm(answering(lambda _: user.made.classes[1])) as llm:
            user.time(
                "Ask a simulated LLM that takes no time, 100 times",
                python=lambda: pool.ask(llm.url, "one", budget=100, key=""),
                cli=lambda: user.run("ask", name, "--endpoint", llm.url, "--model", "two", "--budget", 100),
            )


def change(user: User, more: range) -> None:
    name, pool, (first, second) = user.name, user.pool, user.made.classes
    file = user.made.write(user.host.folder / "more", more)
    user.time("Add 1% more, up to the next batch", python=lambda: (pool.add(file), pool.next(BATCH)))
    user.time(
        "Delete an item",
        http=lambda: user.api.ok("DELETE", f"{user.path}/items/{user.id(more[0])}"),
        python=lambda: pool.delete_item(user.id(more[1])),
        cli=lambda: user.run("delete", name, "--item", user.id(more[2]), "--yes"),
    )
    user.time("Batch after that", python=lambda: pool.next(BATCH))
    user.time("Merge two classes", cli=lambda: user.run("rename-class", name, first, second))
    data = user.host.folder / "data"
    user.time("Back up", cli=lambda: user.run("backup", "backup", "--data-dir", data))
    user.time("Restore", cli=lambda: user.run("restore", "backup", "--data-dir", "restored"))


def everything(user: User, items: int, labels: int, more: range) -> None:
    fill(user, items, labels)
    learn(user, count(labels))
    finish(user)
    look(user, items - 1)
    export(user)
    change(user, more)
    use(user, items, more)
    user.time("Delete the pool", http=lambda: user.api.ok("DELETE", user.path))
