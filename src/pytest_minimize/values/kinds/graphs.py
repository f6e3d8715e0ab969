"""networkx graphs. networkx is used only if the tests have imported it."""

from __future__ import annotations

import graphlib
import heapq
import importlib
import itertools
import sys
from typing import Any

from ..shape import Code, Naming, Originals, Parts, Shape, laid_out
from ..tree import Node, Tree, node_at

_CLASSES = ("Graph", "DiGraph", "MultiGraph", "MultiDiGraph")


def split(value: Any) -> Parts | None:
    networkx, name = sys.modules.get("networkx"), type(value).__name__
    if name not in _CLASSES or type(value) is not getattr(networkx, name, None):
        return None
    edges = [(*edge, dict(value.edges[edge])) for edge in _in_order_of_adding(value)]
    ends = list(dict.fromkeys(end for edge in edges for end in edge[:2]))
    is_implied = ends == list(value) and not any(value.nodes.values())
    points = [] if is_implied else [(point, dict(data)) for point, data in value.nodes.items()]
    return Parts("graph", [points, edges, dict(value.graph)], {"of": name})


def _in_order_of_adding(graph: Any) -> list[tuple[Any, ...]]:
    """Returns the edges so that each node keeps its neighbours' order, which algorithms follow."""
    edges = list(graph.edges)
    numbers: dict[tuple[Any, ...], list[int]] = {}
    for number, (one, other, *_) in enumerate(edges):
        own = numbers.setdefault((one, other), [])
        own.append(number)
        if not graph.is_directed():
            numbers[other, one] = own
    rows = [[(point, other) for other in graph.adj[point]] for point in graph]
    if graph.is_directed():
        rows += ([(other, point) for other in graph.pred[point]] for point in graph)
    sorter = graphlib.TopologicalSorter[int](dict.fromkeys(range(len(edges)), ()))
    for row in rows:
        for earlier, later in itertools.pairwise(n for pair in row for n in numbers[pair]):
            sorter.add(later, earlier)
    try:
        sorter.prepare()
    except graphlib.CycleError:
        return edges
    ready, order = sorted(sorter.get_ready()), []
    while ready:
        sorter.done(number := heapq.heappop(ready))
        order.append(edges[number])
        for each in sorter.get_ready():
            heapq.heappush(ready, each)
    return order


def _has_length(row: Tree, length: int) -> bool:
    return isinstance(row, Node) and row.kind == "tuple" and len(row.children) == length


class Graph(Shape):
    """The children are the nodes, unless the edges imply them, the edges and its own data."""

    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        name = _CLASSES[_CLASSES.index(node.details["of"])]
        graph = getattr(importlib.import_module("networkx"), name)()
        graph.add_nodes_from(children[0])
        graph.add_edges_from(children[1])
        graph.graph.update(children[2])
        return graph

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        edges = children[1:2] if self._is_only_edges(node) else []
        return Code(f"{name('networkx:' + node.details['of'])}(", edges, ")")

    def afterwards(self, node: Node, children: list[str], variable: str) -> list[str]:
        methods = ("add_nodes_from", "add_edges_from", "graph.update")
        return [
            laid_out(Code(f"{variable}.{method}(", [children[position]], ")"))
            for position, method in enumerate(methods)
            if node_at(node, (position,)).children and not self._is_only_edges(node)
        ]

    def _is_only_edges(self, node: Node) -> bool:
        return not node_at(node, (0,)).children and not node_at(node, (2,)).children

    def accepts(self, node: Node) -> bool:
        points, edges = node_at(node, (0,)).children, node_at(node, (1,)).children
        length = 4 if node.details["of"].startswith("Multi") else 3
        return all(_has_length(p, 2) for p in points) and all(_has_length(e, length) for e in edges)


SHAPES = {"graph": Graph(wraps=1)}
