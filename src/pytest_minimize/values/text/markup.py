"""XML and HTML: elements and attributes. No entity is ever expanded."""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from .moves import Chain, Deletion, Move, Span, series, splice, swap

_ATTRIBUTE = r"""\s+[^\s=<>/"']+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[^\s<>"']+))?"""
_ATTRIBUTES = re.compile(_ATTRIBUTE)
_TAG = re.compile(
    r"<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>|<!(?:[^\[<>]|\[.*?\])*+>"
    rf"|<(?P<closing>/?)(?P<name>[^\W\d][\w:.-]*+)(?:{_ATTRIBUTE})*+\s*(?P<empty>/?)>",
    re.DOTALL,
)
_ENTITY_USE = re.compile(r"&([^\W\d][\w.:-]*);")
_ENTITY_DECLARATION = re.compile(r"<!ENTITY\s+([\w.:-]+)")
_PREDEFINED = {"amp", "lt", "gt", "quot", "apos"}
_MOST_HOISTS = 8


def is_xml(text: str) -> bool:
    if declared := set(_ENTITY_DECLARATION.findall(text)):
        if set(_ENTITY_USE.findall(text)) - declared - _PREDEFINED:
            return False
        text = _ENTITY_USE.sub("", text)  # so that the parser has nothing to expand
    try:
        expat.ParserCreate("utf-8", " ").Parse(text, True)
    except (expat.ExpatError, ValueError):
        return False
    return True


def has_tags(text: str) -> bool:
    return re.search(r"</[^\W\d][\w:.-]*>", text) is not None


@dataclass(slots=True)
class _Element:
    name: str
    opening: Span
    closing: Span
    children: list[_Element] = field(default_factory=list)

    @property
    def span(self) -> Span:
        return self.opening[0], self.closing[1]


def _parse(text: str) -> _Element:
    """Returns the root. An element that is never closed, like HTML's <br>, holds nothing."""
    stack = [_Element("", (0, 0), (len(text), len(text)))]

    def close_above(depth: int) -> None:
        for unclosed in stack[depth + 1 :]:
            stack[depth].children += [unclosed, *unclosed.children]
            unclosed.children = []
        del stack[depth + 1 :]

    for tag in _TAG.finditer(text):
        element = _Element(tag["name"] or "", tag.span(), (tag.end(), tag.end()))
        if tag["closing"]:
            depths = (n for n in range(len(stack) - 1, 0, -1) if stack[n].name == element.name)
            if depth := next(depths, 0):
                close_above(depth)
                stack[depth].closing = tag.span()
                stack[depth - 1].children.append(stack.pop())
        elif element.name and not tag["empty"]:
            stack.append(element)
        else:
            stack[-1].children.append(element)
    close_above(0)
    return stack[0]


def _top_down(text: str) -> Iterator[_Element]:
    pending = deque([_parse(text)])
    while pending:
        yield (element := pending.popleft())
        pending.extend(child for child in element.children if child.name)


def delete_children(text: str) -> Iterator[Move]:
    for element in _top_down(text):
        edges = [element.opening[1]]
        for child in element.children:  # whitespace goes with the child that follows it
            if text[edges[-1] : child.span[0]].strip():
                edges.append(child.span[0])
            edges.append(child.span[1])
        edges = [*edges, element.closing[0]] if edges[-1] < element.closing[0] else edges
        yield series(text, list(itertools.pairwise(edges)))


def delete_repeated(text: str) -> Iterator[Move]:
    """Deletes elements whose name repeats. The others are their parent's fields, and stay."""

    def keeping(spans: list[Span], kept: list[int]) -> str:
        gone = set(spans).difference(map(spans.__getitem__, kept))
        return splice(text, ((span, "") for span in gone))

    for element in _top_down(text):
        counts = Counter(child.name for child in element.children)
        spans, start = [], element.opening[1]
        for child in element.children:  # whitespace goes with the child that follows it
            if counts[child.name] > 1:
                spans.append((start + len(text[start : child.span[0]].rstrip()), child.span[1]))
            start = child.span[1]
        yield Deletion(len(spans), functools.partial(keeping, spans))


def hoist_elements(text: str) -> Iterator[Move]:
    for element in _top_down(text):
        if not element.name:
            continue
        chain = [element]
        while len(chain[-1].children) == 1:
            chain += chain[-1].children
        if len(chain) > 1:
            yield Chain(element.span, [inner.span for inner in chain[1:]])
        else:
            spans = [child.span for child in element.children[:_MOST_HOISTS]]
            content = element.opening[1], element.closing[0]
            yield swap(text, element.span, (text[a:b] for a, b in [*spans, content] if a < b))


def delete_attributes(text: str) -> Iterator[Move]:
    for element in _top_down(text):
        if element.name:
            attributes = _ATTRIBUTES.finditer(text, *element.opening)
            yield series(text, [each.span() for each in attributes])


def close_empty_elements(text: str) -> Iterator[Move]:
    for element in _top_down(text):
        if element.name and element.opening[1] == element.closing[0] < element.closing[1]:
            yield swap(text, (element.opening[1] - 1, element.closing[1]), ["/>"])
