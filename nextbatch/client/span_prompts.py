"""Asking an LLM for spans. It cannot count characters, so it quotes each phrase, and we find where that stands."""

import re
from typing import Any

from nextbatch.client.llm import Json
from nextbatch.client.prompts import LONGEST_EXAMPLE, Prompt, content_of, object_schema
from nextbatch.schemas.base import AnyLabel, Span
from nextbatch.schemas.items import Item


def located(phrases: list[tuple[str, str]], text: str) -> list[Span]:
    """Each phrase where it next stands, as whole words if it can. One that the text lacks is left out."""
    spans: list[Span] = []
    taken, after = bytearray(len(text)), 0
    for phrase, name in phrases:
        if not (pattern := r"\s+".join(map(re.escape, phrase.split()))):
            continue
        words = rf"(?<!\w){pattern}(?!\w)"
        tries = ((words, after), (words, 0), (pattern, after), (f"(?i){words}", 0))
        places = (one.span() for form, start in tries for one in re.compile(form).finditer(text, start))
        if place := next((place for place in places if 1 not in taken[slice(*place)]), None):
            start, after = place
            taken[start:after] = b"\1" * (after - start)
            spans.append(Span(start=start, end=after, label=name))
    return sorted(spans, key=lambda span: span["start"])


class SpanPrompt(Prompt):
    def offers_a_choice(self) -> bool:
        return bool(self.classes)

    def stands(self, label: Any) -> bool:
        return all(span["label"] in self.classes for span in label)

    def _label_schema(self, name: Json) -> Json:
        return {"type": "array", "items": object_schema({"text": {"type": "string"}, "class": name})}

    def _wording(self) -> tuple[str, str]:
        return "You find the phrases in a text that belong to some classes.", (
            'a list, which may be empty, with an entry for each time that such a phrase occurs, in order: its "text", '
            'copied exactly, and its "class"'
        )

    def _content(self, item: Item) -> str | None:
        """Whole, or the rest would seem to have no spans."""
        return content_of(item, len(item.text or ""))

    def _answer(self, example: Item) -> Any:
        if len(text := example.text or "") > LONGEST_EXAMPLE:
            return None
        spans = (one for one in example.label or () if isinstance(one, dict))
        return [{"text": text[one["start"] : one["end"]], "class": one["label"]} for one in spans]

    def _label(self, said: Any, item: Item) -> AnyLabel | None:
        if not isinstance(said, list) or not all(isinstance(one, dict) for one in said):
            return None
        pairs = [(one.get("text"), self._class(one.get("class"))) for one in said]
        phrases = [(phrase, name) for phrase, name in pairs if isinstance(phrase, str) and name]
        spans = located(phrases, item.text or "")
        return spans if len(phrases) == len(said) and (spans or not said) else None
