"""Downloads the images that items name by URL."""

from collections.abc import Callable
from urllib.parse import urljoin

from sqlalchemy import Row, select

from schemas.problem import Refusal
from schemas.settings import settings
from service import outbound
from service.connectors.base import Away, Tool, origin
from service.connectors.tools import tool_of
from service.store.database import read
from service.store.tables import destinations

SECONDS = 30


def _from_tool(tool: Tool, url: str) -> outbound.Answer:
    """Raises Away where the fault is the tool's, so that its images are not written off as broken."""
    limit = settings().max_image_bytes
    try:
        answer = tool.signed("GET", url, seconds=SECONDS, max_bytes=limit)
    except Refusal as error:
        raise Away(str(error)) from None
    except Away as error:
        if "larger than" in str(error):
            raise Refusal(f"it is larger than {limit:,} bytes") from None
        raise
    if answer.status == 401:
        raise Away(f"{tool.name} refused the token for an image.")
    if 300 <= answer.status < 400 and "Location" in answer.headers:
        # An image in cloud storage comes as a signed link. It gets neither the token nor the tool's approval.
        return outbound.call(
            "GET", urljoin(url, answer.headers["Location"]), seconds=SECONDS, max_bytes=limit
        )
    return answer


def image_fetcher(pool: Row) -> Callable[[str], bytes]:
    """The function raises Refusal, Unreachable or Away, and may be called from several threads."""
    with read() as db:
        tools = select(destinations).where(
            destinations.c.pool_id == pool.id, destinations.c.kind != "webhook"
        )
        tool = next(map(tool_of, db.execute(tools)), None)

    def fetch(url: str) -> bytes:
        if tool and origin(url) == origin(tool.url):
            answer = _from_tool(tool, url)
        else:
            answer = outbound.call("GET", url, seconds=SECONDS, max_bytes=settings().max_image_bytes)
        if answer.status != 200:
            raise Refusal(f"its URL answered {answer.status}")
        return answer.body

    return fetch
