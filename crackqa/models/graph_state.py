"""Find the parts of a TensorFlow graph that keep state, through which two batches could mix."""

from collections.abc import Iterator
from typing import Any

from crackqa.models.tensorflow_core import op_definition

# These touch state too, but only read it, pass it on or call a function.
_HARMLESS = {
    *("Variable", "VariableV2", "VarHandleOp", "ReadVariableOp", "ResourceGather"),
    *("DisableCopyOnRead", "Assert", "CheckNumerics", "StatefulPartitionedCall", "If", "While"),
    *("RefSwitch", "RefIdentity"),
}


def stateful_nodes(graph_def: Any) -> list[str]:
    """The names of those that may change state, themselves or in a function that they call."""
    bodies = {function.signature.name: function.node_def for function in graph_def.library.function}
    known: dict[str, bool] = {}

    def is_stateful(name: str) -> bool:
        if name not in known:
            known[name] = True  # while it is being looked into, should it call itself
            known[name] = any(map(keeps_state, bodies[name])) if name in bodies else _writes(name)
        return known[name]

    def keeps_state(node: Any) -> bool:
        return is_stateful(node.op) or any(map(is_stateful, _functions_called(node)))

    return [node.name for node in graph_def.node if keeps_state(node)]


def _functions_called(node: Any) -> Iterator[str]:
    for value in node.attr.values():
        yield from (function.name for function in (value.func, *value.list.func) if function.name)


def _writes(op: str) -> bool:
    if op in _HARMLESS:
        return False
    definition = op_definition(op)
    if definition is None or definition.is_stateful:
        return True
    return any(argument.is_ref for argument in definition.input_arg)
