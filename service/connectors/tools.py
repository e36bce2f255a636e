"""The annotation tools, by the `kind` of their destinations."""

from copy import deepcopy

from sqlalchemy import Row

from service.connectors.argilla import Argilla
from service.connectors.base import Tool
from service.connectors.label_studio import LabelStudio

TOOLS: dict[str, type[Tool]] = {"label-studio": LabelStudio, "argilla": Argilla}


def tool_of(destination: Row) -> Tool:
    memory = deepcopy(destination.state["tool"])
    return TOOLS[destination.kind](
        destination.url, destination.token, destination.approved, destination.options, memory
    )
