"""A stand-in for Label Studio that starts at once. The same tests run against the real one, which keeps it true."""

import itertools
import json
import operator
import threading
from datetime import UTC, datetime

import requests
from flask import Flask, abort, g, jsonify, request

from tests.service.connectors.served import Served
from tests.service.connectors.studio import TOKEN, User

OPERATORS = {"greater": operator.gt, "greater_or_equal": operator.ge, "less": operator.lt}
DEFAULTS = {
    "sampling": "Sequential sampling",
    "model_version": "",
    "show_collab_predictions": True,
    "evaluate_predictions_automatically": False,
}


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _refuse(status, detail):
    reply = jsonify(detail=detail)
    reply.status_code = status
    abort(reply)


class FakeStudio(Served):
    def __init__(self):
        self.users = {f"Token {TOKEN}": 1, "Bearer access": 1}
        self.projects, self.tasks, self.annotations, self.webhooks, self.files = {}, {}, {}, {}, {}
        self.predictions, self.locks, self.imports = [], {}, {}
        self.in_background = False
        """Imports as editions other than Community do."""
        self.ids = itertools.count(1)
        app, lock = Flask("fake"), threading.Lock()

        def one_at_a_time(environ, start_response):
            with lock:
                return app(environ, start_response)

        app.url_map.strict_slashes = False
        app.before_request(self._authenticate)
        app.register_error_handler(KeyError, lambda _: ({"detail": "Not found."}, 404))
        for line, view in {
            "POST /api/token/refresh": self._refresh,
            "GET /api/projects/": lambda: {"results": list(self.projects.values())},
            "POST /api/projects/": self._create,
            "GET /api/projects/<int:project>/": self._read,
            "PATCH /api/projects/<int:project>/": self._change,
            "POST /api/projects/<int:project>/import": self._import,
            "POST /api/projects/<int:project>/import/predictions": self._predict,
            "GET /api/projects/<int:project>/model-versions/": self._versions,
            "DELETE /api/projects/<int:project>/model-versions/": self._drop_version,
            "GET /api/projects/<int:project>/next/": self._next,
            "GET /api/projects/<int:project>/imports/<int:number>/": self._import_status,
            "GET /api/projects/<int:project>/annotators/": self._annotators,
            "GET /api/users/": lambda: [
                {"id": user, "last_activity": _now()} for user in set(self.users.values())
            ],
            "POST /api/dm/actions": self._act,
            "POST /api/predictions/": lambda: self._store(request.json),
            "GET /api/ml/": list,
            "GET /api/tasks/": self._list,
            "PATCH /api/tasks/<int:task>/": lambda task: self._touch(task, **request.json),
            "DELETE /api/tasks/<int:task>/": lambda task: (self.tasks.pop(task) and "", 204),
            "POST /api/tasks/<int:task>/annotations/": lambda task: self._annotate(
                task, updated_by=g.user, **request.json
            ),
            "PATCH /api/annotations/<int:annotation>/": self._edit,
            "DELETE /api/annotations/<int:annotation>/": self._withdraw,
            "GET /api/webhooks/": lambda: self._hooks(request.args.get("project", type=int)),
            "POST /api/webhooks/": lambda: self._keep(self.webhooks, request.json),
            "DELETE /api/webhooks/<int:hook>/": lambda hook: (self.webhooks.pop(hook) and "", 204),
            "GET /data/upload/<int:project>/<name>": lambda project, name: self.files[name.partition("-")[2]],
        }.items():
            method, path = line.split()
            app.add_url_rule(path, line, view, methods=[method])
        app.json.sort_keys = False
        super().__init__(one_at_a_time)

    def annotator(self):
        number = next(self.ids) + 1
        self.users[f"Token {number}"] = number
        return User(self.url, number)

    def personal_token(self):
        return "made.up.jwt"

    def _authenticate(self):
        g.user = self.users.get(request.headers.get("Authorization"))
        if g.user is None and request.path != "/api/token/refresh":
            _refuse(401, "Invalid token.")

    def _refresh(self):
        if request.json["refresh"] != self.personal_token():
            _refuse(401, "Token is invalid")
        return {"access": "access"}

    def _keep(self, table, record):
        number = next(self.ids)
        table[number] = {"id": number, **record}
        return table[number]

    def _create(self):
        return self._keep(self.projects, DEFAULTS | request.json | {"created_at": _now()})

    def _read(self, project):
        found, wanted = self.projects[project], request.args.get("include")
        return {name: value for name, value in found.items() if not wanted or name in wanted.split(",")}

    def _change(self, project):
        version = request.json.get("model_version")
        if version and version not in self._versions(project):
            _refuse(400, "Model version doesn't exist either as live model or as static predictions.")
        self.projects[project] |= request.json
        return self.projects[project]

    def _import(self, project):
        self.files |= {file.filename: file.read() for file in request.files.values()}
        uploaded = [
            {"data": {"image": f"/data/upload/{project}/0123abcd-{file.filename}"}}
            for file in request.files.values()
        ]
        common = {"project": project, "updated_at": _now()}
        made = []
        for task in uploaded or request.json:
            made.append(self._keep(self.tasks, {"data": task["data"]} | common)["id"])
            for annotation in task.get("annotations", ()):
                self._annotate(made[-1], **annotation)
        if self.in_background:
            return {"import": self._keep(self.imports, {"status": "created", "made": made})["id"]}
        return {"task_ids": made}

    def _import_status(self, project, number):
        found = self.imports[number]
        found["status"] = "in_progress" if found["status"] == "created" else "completed"
        return {
            "status": found["status"],
            "task_ids": found["made"] if found["status"] == "completed" else [],
        }

    def _annotators(self, project):
        mine = (
            one
            for one in self.annotations.values()
            if self.tasks.get(one["task"], {}).get("project") == project
        )
        return [{"id": user} for user in {one["completed_by"] for one in mine}]

    def _store(self, prediction):
        project = self.tasks[prediction["task"]]["project"]
        self.predictions.append({"id": next(self.ids), "project": project, **prediction})
        return self.predictions[-1]

    def _predict(self, project):
        valid = [one for one in request.json if not (one["result"] and self.projects[project].get("strict"))]
        for one in valid:
            self._store(one)
        return {"created": len(valid)}

    def _versions(self, project):
        names = [one["model_version"] for one in reversed(self.predictions) if one["project"] == project]
        return {name: names.count(name) for name in dict.fromkeys(names)}

    def _drop_version(self, project):
        version = request.json["model_version"]
        self.predictions = [
            one for one in self.predictions if (one["project"], one["model_version"]) != (project, version)
        ]
        for annotation in self.annotations.values():
            if not self._has_prediction(annotation["parent_prediction"]):
                annotation["parent_prediction"] = None
        if self.projects[project]["model_version"] == version:
            self.projects[project]["model_version"] = None
        return {}

    def _has_prediction(self, number):
        return any(one["id"] == number for one in self.predictions)

    def _whole(self, task):
        annotations = [one for one in self.annotations.values() if one["task"] == task["id"]]
        skips = sum(one["was_cancelled"] for one in annotations)
        return task | {
            "annotations": annotations,
            "predictions": [one for one in self.predictions if one["task"] == task["id"]],
            "total_predictions": sum(one["task"] == task["id"] for one in self.predictions),
            "total_annotations": len(annotations) - skips,
            "cancelled_annotations": skips,
            "is_labeled": len(annotations) - skips
            >= self.projects[task["project"]].get("maximum_annotations", 1),
        }

    def _list(self):
        query = json.loads(request.args.get("query", "{}"))
        project = self.projects[request.args.get("project", type=int)]
        found = [task for task in self.tasks.values() if task["project"] == project["id"]]
        for rule in query.get("filters", {}).get("items", ()):
            column = rule["filter"].removeprefix("filter:tasks:")
            passes, counted = OPERATORS[rule["operator"]], column.startswith("total")
            found = [
                task
                for task in found
                if passes((self._whole(task) if counted else task)[column], rule["value"])
            ]
        if "selectedItems" in query:
            found = [task for task in found if task["id"] in query["selectedItems"]["included"]]
        if query.get("ordering") == ["tasks:-updated_at"]:
            found.sort(key=lambda task: task["updated_at"], reverse=True)
        page = map(self._whole, found[: request.args.get("page_size", type=int)])
        fields = request.args["include"].split(",")

        def narrowed(record):
            kept = {name: value for name, value in record.items() if name in fields}
            return kept | {
                name: list(map(narrowed, kept[name])) for name in kept.keys() & {"annotations", "predictions"}
            }

        return {"total": len(found), "tasks": list(map(narrowed, page))}

    def _next(self, project):
        settings = self.projects[project]
        waiting = []
        for task in (self._whole(task) for task in self.tasks.values() if task["project"] == project):
            task["predictions"] = [
                one for one in task["predictions"] if one["model_version"] == settings["model_version"]
            ]
            if not task["is_labeled"] and all(one["completed_by"] != g.user for one in task["annotations"]):
                waiting.append(task)
        if settings["sampling"] == "Uncertainty sampling":
            waiting.sort(key=lambda task: min((one["score"] for one in task["predictions"]), default=2))
        # Tasks without a prediction are served only once every one that has one is done.
        ranked = [task for task in waiting if task["predictions"]] or waiting
        held = [task for task in waiting if self.locks.get(task["id"]) == g.user]
        free = held or [task for task in ranked if task["id"] not in self.locks]
        if not free:
            _refuse(404, "There are no tasks for this user")
        self.locks[free[0]["id"]] = g.user
        return free[0]

    def _hooks(self, project):
        return [hook for hook in self.webhooks.values() if hook["project"] == project]

    def _touch(self, task, **changes):
        self.tasks[task] |= {"updated_at": _now(), **changes}
        return self.tasks[task]

    def _annotate(self, task, **fields):
        if fields.get("parent_prediction") and not self._has_prediction(fields["parent_prediction"]):
            _refuse(400, "Invalid pk: object does not exist.")
        self.locks.pop(task, None)
        blank = {
            "ground_truth": False,
            "was_cancelled": False,
            "parent_prediction": None,
            "lead_time": None,
            "updated_by": None,
        }
        made = self._keep(
            self.annotations, blank | {"task": task, "completed_by": g.user, "updated_at": _now()} | fields
        )
        for hook in self._hooks(self._touch(task)["project"]):
            with requests.Session() as session:
                session.trust_env = False
                session.post(hook["url"], headers=hook["headers"], timeout=10)
        return made

    def _act(self):
        if request.args["id"] == "delete_tasks_predictions":
            chosen = request.json["selectedItems"]["included"]
            self.predictions = [one for one in self.predictions if one["task"] not in chosen]
            return {}
        for one in self.predictions:
            if (
                one["task"] in request.json["selectedItems"]["included"]
                and one["model_version"] == request.json["model_version"]
            ):
                self._annotate(one["task"], result=one["result"], parent_prediction=one["id"])
        return {}

    def _edit(self, annotation):
        self.annotations[annotation] |= request.json | {"updated_at": _now()}
        return self._touch(self.annotations[annotation]["task"])

    def _withdraw(self, annotation):
        self._touch(self.annotations.pop(annotation)["task"])
        return "", 204
