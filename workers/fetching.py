"""Downloads the images that items name by URL."""

from collections.abc import Callable

from sqlalchemy import Row

from schemas.problem import Refusal
from schemas.settings import settings
from service import outbound


def image_fetcher(pool: Row) -> Callable[[str], bytes]:
    """The function raises Refusal or Unreachable, and may be called from several threads."""

    def fetch(url: str) -> bytes:
        answer = outbound.call("GET", url, seconds=30, max_bytes=settings().max_image_bytes)
        if answer.status != 200:
            raise Refusal(f"its URL answered {answer.status}")
        return answer.body

    return fetch
