"""Calls to one project: signing them, and paging through its tasks."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel
from werkzeug.utils import cached_property

from schemas.destinations import LabelStudioOptions
from schemas.problem import Refusal
from service.base import outbound
from service.connectors.base import (
    Json,
    Tool,
)
from service.store.database import slices

SETTINGS = {
    "sampling": "Uncertainty sampling",
    "show_collab_predictions": True,
    "evaluate_predictions_automatically": False,
}
PAGE_BYTES = 2**24


def where(column: str, operator: str, value: Any) -> Json:
    type_ = "Datetime" if column == "updated_at" else "Number"
    return {"filter": f"filter:tasks:{column}", "operator": operator, "type": type_, "value": value}


class Memory(BaseModel):
    before: Json = {}
    """The project's settings as we found them."""
    version: str | None = None
    """The model version that holds the current order."""
    rounds: dict[str, list[int]] = {}
    """The tasks of each of our model versions."""


class Api(Tool[LabelStudioOptions, Memory]):
    name = "Label Studio"
    serves_in_order = calls_back = shows_spans = True
    options_type, memory_type = LabelStudioOptions, Memory
    token_advice = "Copy a personal access token from Account & Settings; legacy tokens are off by default."

    @cached_property
    def _authorization(self) -> str:
        if self.token.count(".") != 2:
            return f"Token {self.token}"
        # A personal access token is a JWT that only buys access tokens, which last five minutes.
        reply = self.send("POST", f"{self.url}/api/token/refresh", {}, json={"refresh": self.token})
        if reply.status != 200:
            raise self.refusal(reply, "an access token")
        return f"Bearer {self.parse(reply)['access']}"

    @property
    def id_field(self) -> str | None:
        return self.options.id_field

    def credentials(self) -> dict[str, str]:
        return {"Authorization": self._authorization}

    def complaint(self, error: Json) -> object:
        return error.get("validation_errors") or error.get("detail")

    def signed(self, method: str, url: str, **options: Any) -> outbound.Response:
        reply = super().signed(method, url, **options)
        if reply.status == 401 and self.__dict__.pop("_authorization", "").startswith("Bearer"):
            return super().signed(method, url, **options)
        return reply

    @property
    def _path(self) -> str:
        return f"/api/projects/{self.options.project}"

    def _find_project(self) -> Json | None:
        # Without `include`, it also counts the project's tasks in several ways.
        wanted = ",".join(("title", "created_at", "label_config", "model_version", *SETTINGS))
        return self.call("GET", f"{self._path}/", missing_ok=True, include=wanted)

    @cached_property
    def _project(self) -> Json:
        if project := self._find_project():
            return project
        found = self.call("GET", "/api/projects/", include="id,title", page_size=10)["results"]
        others = ", ".join(f"{one['id']} ({one['title']!r})" for one in found) or "none"
        raise Refusal(
            f"this token sees no project {self.options.project}. It sees {others}.",
            "tool_mismatch",
            field="project",
        )

    def _list(self, size: int, query: Json, **options: Any) -> outbound.Response:
        params = {
            "project": self.options.project,
            "page_size": size,
            "query": json.dumps(query),
            **options,
        }
        reply = self.signed("GET", f"{self.url}/api/tasks/", params=params)
        if reply.status != 200:
            raise self.refusal(reply, "GET /api/tasks/")
        return reply

    def _page(self, size: int, *filters: Json, **options: Any) -> Json:
        """The first tasks, by id, that pass the filters."""
        query = {"filters": {"conjunction": "and", "items": filters}} if filters else {}
        reply = self._list(size, query, **options)
        return self.parse(reply) | {"bytes": len(reply.body)}

    def _pages(self, *filters: Json, **options: Any) -> Iterator[list[Json]]:
        """Numbered pages shift when tasks change, so each page asks for the ids after the last."""
        size, after = 200, 0
        while found := (page := self._page(size, *filters, where("id", "greater", after), **options))[
            "tasks"
        ]:
            yield found
            if len(found) >= page["total"]:
                return
            size, after = max(min(PAGE_BYTES * len(found) // page["bytes"], 5000), 1), found[-1]["id"]

    def _by_ids(self, ids: Sequence[int], **options: Any) -> Iterator[Json]:
        for some in slices(ids, 100):  # the most that a server's limit on URLs and pages is sure to allow
            query = {"selectedItems": {"all": False, "included": some}}
            yield from self.parse(self._list(len(some), query, **options))["tasks"]
