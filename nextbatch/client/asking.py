"""Asking an LLM about a pool's items, in rounds, and storing its answers as predictions.

Each answer is written to a journal on this machine as it comes, and the journal is emptied once the server has them.
"""

from __future__ import annotations

import base64
import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from nextbatch.client.connection import Connection
from nextbatch.client.discovery import state_folder
from nextbatch.client.errors import Conflict, Error, Invalid, NotFound
from nextbatch.client.llm import Completion, Declined, Endpoint, Json
from nextbatch.client.prompts import Answer, ClassPrompt, Prompt, content_of
from nextbatch.client.span_prompts import SpanPrompt
from nextbatch.client.watcher import Report
from nextbatch.schemas.items import Item
from nextbatch.schemas.names import TaskKind

if TYPE_CHECKING:
    from nextbatch.client.pool import Pool

PROMPTS: dict[TaskKind, type[Prompt]] = {"classification": ClassPrompt, "spans": SpanPrompt}
SMALLEST_ROUND, LARGEST_ROUND = 50, 1000
USELESS = 10
"""Replies in a row without a class, after which no more are paid for."""


@dataclass
class Asked:
    """What one run has done."""

    source: str
    earlier: int = 0
    """Items that earlier runs had asked about. They count towards the budget."""
    calls: int = 0
    unusable: int = 0
    """Calls that gave none of the pool's classes. Their items are not asked about again."""
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Asking:
    def __init__(
        self,
        http: Connection,
        pool: Pool,
        endpoint: Endpoint,
        source: str,
        instructions: str | None,
        examples: int,
    ) -> None:
        self._http, self._pool, self._endpoint, self.asked = http, pool, endpoint, Asked(source)
        info, self._most_examples = pool.info(), examples
        self._prompt = PROMPTS[info.task]({}, info.multi_label, instructions)
        self._follow_classes()
        # Without the server's address, which may change while the pool stays.
        whose = json.dumps([info.workspace, pool.name, info.created_at.isoformat(), source])
        self._journal = state_folder() / "answers" / hashlib.sha256(whose.encode()).hexdigest()
        state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        self._journal.parent.mkdir(mode=0o700, exist_ok=True)
        self._journal.touch(0o600)  # so that a folder that cannot be written costs no call
        self._guard, self._useless = threading.Lock(), 0

    def _follow_classes(self) -> None:
        pool, prompt = self._pool, self._prompt
        before, prompt.classes = prompt.classes, {one.name: one.description for one in pool.classes()}
        if not prompt.offers_a_choice():
            raise Conflict(
                f"An LLM needs classes to choose from. List those of {pool.name}.", "too_few_classes"
            )
        if prompt.classes != before and self._most_examples:
            prompt.take_examples(islice(pool.labels(), 1000), self._most_examples)

    def _hand_in(self) -> None:
        """Without answers whose class has gone meanwhile, which would bring it back."""
        self._follow_classes()
        answers: dict[str, Json] = {}
        for line in self._journal.read_bytes().splitlines():
            with suppress(ValueError):  # a line that was cut short
                one = json.loads(line)
                if one["label"] is None or self._prompt.stands(one["label"]):
                    answers[one["id"]] = one
        if answers:
            self._pool.add_predictions(answers.values(), source=self.asked.source, skip_unknown=True)
        self._journal.write_bytes(b"")

    def _image_url(self, item: Item) -> str | None:
        """One that the server holds goes inline, since the LLM has no key to fetch it."""
        if item.image is not None:
            with suppress(NotFound):
                media_type, content = self._pool.image(item.id, viewable=True)
                return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
        return item.image

    def _call(self, item: Item) -> Completion | Declined:
        reply = self._endpoint.complete(
            self._prompt.messages(item, self._image_url(item)), self._prompt.schema
        )
        if isinstance(reply, Completion) and reply.usage:
            with self._guard:
                self.asked.prompt_tokens += reply.usage.prompt_tokens or 0
                self.asked.completion_tokens += reply.usage.completion_tokens or 0
        return reply

    def _ask(self, item_id: str) -> None:
        try:
            item = self._pool.item(item_id)
        except NotFound:
            return
        if not (item.image or content_of(item, 1)):
            raise Invalid(
                f"The item {item_id!r} has no text, image or data that an LLM could read.", "invalid_item"
            )
        prompt, asked = self._prompt, self.asked
        if isinstance(reply := self._call(item), Declined) and not reply.about_the_item:
            harmless = item.model_copy(update={"text": "Hello.", "image": None, "data": None})
            if isinstance(self._call(harmless), Declined):
                raise Invalid(reply.detail, "llm_refused")
        answer = Answer(None) if isinstance(reply, Declined) else prompt.read(reply.choices[0], item)
        with self._guard:
            with self._journal.open("a") as journal:
                print(json.dumps({"id": item_id, **answer._asdict()}), file=journal)
            asked.calls, asked.unusable = asked.calls + 1, asked.unusable + (answer.label is None)
            prompt.wants_confidence |= answer.label is not None and answer.confidence is None
            self._useless = self._useless + 1 if answer.label is None else 0
            if self._useless >= USELESS:
                last = (
                    reply.detail
                    if isinstance(reply, Declined)
                    else f"It was {reply.choices[0].message.content!r:.200}."
                )
                raise Invalid(f"The last {USELESS} replies named none of the classes. {last}", "llm_useless")

    def _standing(self, due: int) -> str:
        tokens = self.asked.prompt_tokens + self.asked.completion_tokens
        cost = f", for {tokens:,} tokens" if tokens else ""  # not every endpoint counts them
        return f"Asked about {self.asked.calls:,} of {due:,} items{cost}"

    def _round(self, ids: list[str], parallel: int, due: int, report: Report) -> None:
        def show() -> None:
            report(self.asked.calls / due, self._standing(due))

        while ids and not self._endpoint.answered:  # these find out what the endpoint accepts
            self._ask(ids.pop(0))
            show()
        with ThreadPoolExecutor(parallel) as threads:
            try:
                for done in as_completed([threads.submit(self._ask, item_id) for item_id in ids]):
                    done.result()
                    show()
            except BaseException:  # calls under way have been paid for, so they are waited for
                self._endpoint.stopped.set()
                threads.shutdown(cancel_futures=True)
                raise

    def run(self, budget: int, parallel: int) -> Asked:
        asked, pool = self.asked, self._pool
        self._hand_in()
        asked.earlier = sum(
            one.predictions + one.abstained for one in pool.sources() if one.name == asked.source
        )
        due, note = budget - asked.earlier, self._http.watcher.note
        try:
            while (left := due - asked.calls) > 0:
                # Each round's answers show what to ask next.
                size = min(left, max(SMALLEST_ROUND, min((asked.earlier + asked.calls) // 4, LARGEST_ROUND)))
                if not (ids := [match.id for match in pool.shortlist(asked.source, size).items]):
                    break
                if asked.calls:
                    note(f"{self._standing(due)}.")
                with self._http.watcher.progress("Asking") as report:
                    self._round(ids, parallel, due, report)
                self._hand_in()
        except (Error, KeyboardInterrupt):
            if asked.calls:
                note(f"{self._standing(due)}. The answers are kept, and the same request goes on from there.")
            with suppress(Error):  # the journal keeps them
                self._hand_in()
            raise
        self._journal.unlink()
        return asked
