"""What may be shown of a URL. Many services take a webhook's token in its path or query."""

import re

_WORD = r"(?:[a-z]{1,14}[0-9]{0,2}|[0-9]{1,3})"
_STEP = rf"{_WORD}(?:[-_.]{_WORD}){{0,3}}"
_AFTER_NO_KEY = "".join(f"(?<!/{word}/)" for word in ("key", "token", "secret"))
_ORDINARY = re.compile(rf"[^/]*//[^/?#]*/?(?:{_AFTER_NO_KEY}{_STEP}(?:/|(?=\?|$)))*\??")


def split_off_token(url: str) -> tuple[str, str]:
    """The URL as far as its path is short lower-case words and small numbers, and the rest with the query."""
    end = found.end() if (found := _ORDINARY.match(url)) else 0
    return url[:end], url[end:]
