"""Finds a source for each input of a node, and builds the graph for a case."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from comfy_test.runner.levels.exercise.cases import Case, Source, starting_value, usable_choices
from comfy_test.runner.levels.exercise.data import MAKERS, PRIMITIVES, WORDS, DataShape, consumer_of, slow_nodes_of
from comfy_test.runner.levels.exercise.definitions import ANY, LITERALS, Definition, Input
from comfy_test.runner.levels.exercise.graphs import Graph, Link, Node, graph_of, node
from comfy_test.runner.workflows.stand_ins.partial import SINK

MOST_SOURCES = 3
_FOR_ANY = ("STRING", "IMAGE", "INT", "MASK")
_CONTAINER = re.compile(
    r"(^|_)(LIST|ARRAY|TUPLE|SET|DICT|DICTIONARY|JSON|OBJECT|DATA|ANY|NUMBER|VALUE)S?($|_)", re.IGNORECASE
)
_THE_PROMPT = {"PROMPT", "DYNPROMPT", "EXTRA_PNGINFO"}
_SAMPLES = {"STRING": WORDS, "INT": 1, "FLOAT": 1.0, "BOOLEAN": True}


class InputSources:
    """Knows how to supply each type of input: with generated data, a core node, or a pack node that has run."""

    def __init__(self, definitions: Mapping[str, Definition]) -> None:
        self._definitions = definitions
        self._learnt: dict[str, list[Source]] = {}
        self._cores: dict[str, list[Link]] = {}

    def learn(self, case: Case, slots: Collection[int]) -> None:
        """Record that the node of a case has run, so that these outputs of it can supply other nodes."""
        for slot in slots:
            self._learnt.setdefault(case.node.outputs[slot], []).append(Source("", maker=(case, slot)))

    def first_case(self, definition: Definition) -> Case | None:
        """Return the node as a user adds it, with its required inputs linked, or None if one is `lacking`."""
        if self.lacking(definition):
            return None
        inputs = [one for one in definition.inputs if self._is_typed_in(one)]
        links = {one.name: self.sources(one)[0] for one in definition.inputs if not (one.optional or one in inputs)}
        links = self._with_guesses_marked(definition, links)
        return Case(definition, {one.name: starting_value(one) for one in inputs}, links)

    def _with_guesses_marked(self, definition: Definition, links: dict[str, Source]) -> dict[str, Source]:
        """Mark a generated input as a guess if the pack's node that feeds another input also outputs its type."""
        makers = [source.maker for source in links.values() if source.maker]
        beside = {kind for case, slot in makers for at, kind in enumerate(case.node.outputs) if at != slot}
        unsure = (name for name, source in links.items() if not source.maker and definition.input(name).kind in beside)
        return links | {name: replace(links[name], is_guess=True) for name in unsure}

    def in_branch(self, base: Case, combo: str, option: str) -> Case | None:
        """Return the case with another option of a dynamic combo, or None if a new input has no source."""
        if (fresh := self.first_case(base.node.with_branch(combo, option))) is None:
            return None

        def outside(given: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in given.items() if not f"{name}.".startswith(f"{combo}.")}

        values, links = fresh.values | outside(base.values), fresh.links | outside(base.links)
        change = f"with `{combo}` = {json.dumps(option, ensure_ascii=False)}"
        return replace(base, node=fresh.node, values=values, links=links, change=change)

    def lacking(self, definition: Definition) -> str | None:
        """Describe the first required input that nothing can supply, or return None if there is none."""
        for one in definition.inputs:
            if not (one.optional or self._is_typed_in(one) or self.sources(one)):
                if one.kind == "COMBO":
                    return f"a {'small mounted model' if one.choices else 'file or choice'} for `{one.name}`"
                return f"a {' or '.join(one.kinds)}"
        return None

    def sources(self, one: Input) -> list[Source]:
        """Return the possible sources for an input, with the preferred one first."""
        found: list[Source] = []
        for kind in (each for named in one.kinds for each in (_FOR_ANY if named == ANY else [named])):
            if kind in MAKERS:
                found += [Source(kind)] if self._are_there(MAKERS[kind](DataShape(), 0).node) else []
            elif kind == "COMBO":
                found += [Source("", starting_value(one))] if usable_choices(one) else []
            elif kind in LITERALS:
                value = (starting_value(one) if kind == one.kind else None) or _SAMPLES[kind]
                found.append(Source("", self.linked(kind, value) if self._allows(one, value) else starting_value(one)))
            else:
                made = self._learnt.get(kind) or [Source("", link) for link in self._from_the_core(kind)]
                found += made[:MOST_SOURCES]
        return [replace(each, is_guess=True) for each in found] if self._says_too_little(one) else found

    def samplers_in(self, one: Input) -> list[Any]:
        """Return ComfyUI's own samplers or schedulers if an input lists them all, or else nothing."""
        lists = (each.choices for each in sampler.inputs) if (sampler := self._definitions.get("KSampler")) else ()
        return [choice for choices in lists if all(each in one.choices for each in choices) for choice in choices]

    def _says_too_little(self, one: Input) -> bool:
        """Return whether an input's type leaves its content open. A linked number or text is often a list or JSON."""
        makers = (each for each in self._definitions.values() if not each.is_core and one.kind in each.outputs)
        has_rivals = one.kind in self._learnt and one.kind not in MAKERS and len(list(makers)) > 1
        return has_rivals or ANY in one.kinds or one.kind in LITERALS or bool(_CONTAINER.search(one.kind))

    def linked(self, kind: str, value: Any) -> Any:
        """Return a link from a primitive node that holds the value, or the value itself if there is none."""
        fits = kind not in ("INT", "FLOAT") or abs(value) < 2**62
        return node(PRIMITIVES[kind], value=value)[0] if PRIMITIVES.get(kind) in self._definitions and fits else value

    def graph(self, case: Case, pictures: bool = False) -> Graph:
        """Build the graph for a case.

        A node's first run shows every output, to find out which can supply other nodes. Later runs show only enough for
        ComfyUI to run the node. With `pictures`, images are shown as previews.
        """
        target, outputs = self._node(case), list(enumerate(case.node.outputs))
        shown = outputs if case.sort == "start" else outputs[: not case.node.is_output]
        sinks = [
            node("PreviewImage", images=target[slot])
            if pictures and kind == "IMAGE"
            else node(SINK, source=target[slot])
            for slot, kind in shown
        ]
        workers = (
            consumer_of(kind, target[slot], case.data_shape.family) for slot, kind in outputs if case.consumes_outputs
        )
        sinks += [one for one in workers if one and self._are_there(one)][:1]
        graph = graph_of(
            target, sinks, "7:" if case.way == "subgraph" else "", self._spare_nodes(case, [target, *sinks])
        )
        return replace(graph, has_few_steps=case.has_few_steps)

    def _spare_nodes(self, case: Case, ends: list[Node]) -> list[Node]:
        """Return the nodes to keep in ComfyUI's cache, if a graph loads a model and has no node that reads prompts."""
        slow, used = slow_nodes_of(case.data_shape.family), [each for end in ends for each in end.upstream()]
        definitions = (self._definitions.get(each.kind) for each in used)
        if not any(each in slow for each in used) or any(each and each.hidden & _THE_PROMPT for each in definitions):
            return []
        return [each for each in slow if self._are_there(each)]

    def _node(self, case: Case) -> Node:
        inputs = dict(case.node.sent)
        earlier: Counter[str] = Counter()
        for one in case.node.inputs:
            if one.name in case.values:
                value = case.values[one.name]
                inputs[one.name] = self.linked(one.kind, value) if case.way == "linked" or not one.is_widget else value
            elif one.name in case.links:
                source = case.links[one.name]
                inputs[one.name] = self._value(source, case.data_shape, earlier[source.kind])
                earlier[source.kind] += 1
        return Node(case.node.name, inputs)

    def _value(self, source: Source, data_shape: DataShape, nth: int) -> Any:
        if source.maker:
            case, slot = source.maker
            return self._node(case if data_shape == DataShape() else replace(case, data_shape=data_shape))[slot]
        return MAKERS[source.kind](data_shape, nth) if source.kind else source.fixed

    def _is_typed_in(self, one: Input) -> bool:
        if one.kind == "COMBO":
            return one.is_widget and bool(usable_choices(one))
        # An input of the pack's own type that has a default and no source is a widget that the pack's script adds.
        own = one.kind not in (*LITERALS, *MAKERS, ANY) and len(one.kinds) == 1
        return one.is_widget or (own and one.options.get("default") is not None and not self.sources(one))

    def _allows(self, one: Input, value: Any) -> bool:
        low, high = one.limit("min"), one.limit("max")
        return isinstance(value, str) or ((low is None or value >= low) and (high is None or value <= high))

    def _from_the_core(self, kind: str) -> list[Link]:
        if kind not in self._cores:
            self._cores[kind] = []  # This ends the search at a type that is made from itself.
            makers = (each for each in self._definitions.values() if each.is_core and kind in each.outputs)
            cases = filter(None, map(self.first_case, makers))
            links = [self._node(case)[case.node.outputs.index(kind)] for case in cases]
            self._cores[kind] = sorted(links, key=_size)
        return self._cores[kind]

    def _are_there(self, last: Node) -> bool:
        return all(each.kind in self._definitions for each in last.upstream())


def _size(link: Link) -> int:
    return len(list(link.node.upstream()))
