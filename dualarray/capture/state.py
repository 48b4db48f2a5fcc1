"""The state that a call can reach, with a guard for each part that it may have read. See Note [Captures]."""

import functools
import sys
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from dualarray.capture import code, data, kinds
from dualarray.capture.holders import Cell, PartialArguments
from dualarray.capture.reads import MAX_OBJECTS, Node, Reads, Way


class State(Reads):
    """Gives each kind of object its guard."""

    def reach(self, found: Any, way: Way) -> Node:
        """Guard an object. What it leads to is guarded when it is used."""
        obj = self.original(found)
        kind = type(obj)
        self.count += 1
        if self.count > MAX_OBJECTS:
            self.refuse(f"it can reach more than {MAX_OBJECTS} objects")
            return Node(obj, "None", way)
        if kinds.is_value(obj):
            return data.guard_value(self, obj, way)
        if (known := self.nodes.get(id(obj))) is not None:
            if (expression := way.expression or self.source.constant(obj)) != known.name:
                self.source.load(expression, f"{{0}} is {known.name}")
            if known.replacement is not None and not way.is_replaceable:
                self.exposed.append(known)
            return known
        if kinds.is_output(obj):
            self.has_printed = True
            is_stream = obj is sys.stdout or obj is sys.stderr
            return Node(obj, self.source.constant(obj), way) if is_stream else self.constant_node(obj, way)
        if self.inputs.is_tracked(obj):
            node = self.shared_node(obj, way)
            self.inputs.track(node)
            return node
        if issubclass(kind, np.ndarray):
            return data.guard_array(self, obj, way)
        if issubclass(kind, (type, ModuleType)):
            return (
                code.guard_class(self, obj, way)
                if issubclass(kind, type)
                else code.guard_module(self, obj, way)
            )
        if kind is FunctionType and not kinds.is_trusted(obj.__globals__):
            return code.guard_function(self, obj, way)
        if kind in code.PARTS and (kind is not BuiltinFunctionType or code.is_bound(obj)):
            return code.guard_composite(self, obj, way)
        if kind is functools.partial:
            node = self.shared_node(obj, way)
            self.read_whole(self.add_holder(PartialArguments, obj, node.name, Way(None, way.route, True)))
            return node
        if kind is CellType:
            node = self.shared_node(obj, way)
            self.add_holder(Cell, obj, node.name, way)
            return node
        if kind is set or kind is frozenset:
            node = self.shared_node(obj, way)
            self.guard_members(node.name, list(obj), way.route)
            self.summaries.append((node, tuple, tuple(obj)))
            return node
        if code.is_fixed(obj):
            return code.guard_fixed(self, obj, way)
        if kinds.has_compiled_state(kind) or kinds.package_of(kind.__module__) == "pandas":
            return data.guard_by_summary(self, obj, way)
        return data.guard_instance(self, obj, found, way)
