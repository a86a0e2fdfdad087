"""Whether the modules that a fused block replaces are still the plain ones that were patched.

A block reads their parameters and calls none of them, so each call compares them with a snapshot. `torch.compile`
traces the comparison, and so turns it into the graph's guards. It sets no guard for a dict's truth or for
`in vars(module)`, which is why lengths and lists of keys are read here.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from types import MethodType
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch._subclasses import FakeTensor
from torch.nn.modules import module as every_module

IMPLEMENTATIONS = ("eager", "sdpa")
_READ_AT_EACH_CALL = ("config", "eps", "p", "training", "_attn_implementation")
_PLAIN_TENSORS = (nn.Parameter, Tensor, FakeTensor)
_RECORDER = "transformers.utils.output_capturing"
"""Its hooks stay on once hidden states have been asked for. Within a layer they only collect attention weights."""
_RECORDER_READS = "output_attentions"


class Snapshot(NamedTuple):
    """A module as it was patched, but for its parameters' values."""

    name: str
    kind: type
    methods: dict[str, Any]
    functions: list[tuple[str, str, Any]]
    """Those that the methods name: the Python module, the name, and what `_look_up` gave."""
    attributes: dict[str, Any]
    config: dict[str, Any]
    parameters: list[str]
    children: dict[str, Snapshot]


def snapshot(module: nn.Module, name: str, config_keys: Collection[str] = ()) -> Snapshot:
    """`config_keys` are those that the stock layer reads. The rest of a config, such as its labels, may change."""
    kind, state = type(module), vars(module)
    defined = {key for base in kind.__mro__ if base not in nn.Module.__mro__ for key in vars(base)}
    own = {key for key in defined if key[:2] != "__" or key == "__call__"}
    members = {key: inspect.getattr_static(kind, key) for key in sorted({"_call_impl", *own})}
    methods = {key: member for key, member in members.items() if inspect.isfunction(member)}
    attributes = [key for key in state if key[0] != "_" and key not in _READ_AT_EACH_CALL and key not in methods]
    watched = {_RECORDER_READS, *config_keys}.difference(_READ_AT_EACH_CALL) if "config" in state else ()
    return Snapshot(
        name=name,
        kind=kind,
        methods=methods,
        functions=_named_functions(method for key, method in methods.items() if key in own),
        attributes={key: state[key] for key in attributes},
        config={key: getattr(state["config"], key, None) for key in sorted(watched)},
        parameters=_parameters(module),
        children={key: snapshot(child, f"{name}.{key}", config_keys) for key, child in _children(module).items()},
    )


def require_unchanged(module: nn.Module, patched: Snapshot) -> None:
    if problem := obstacle(module, patched):
        raise RuntimeError(
            f"the fused kernels would not compute what this model does: {problem}. "
            "Undo that, or call patch_model again if the model is still plain"
        )


def obstacle(module: nn.Module, was: Snapshot, is_called: bool = True) -> str | None:
    """The first thing that the block would pass over. The patched module itself is called, so its hooks do run."""
    if type(module) is not was.kind:
        return f"{was.name} is now {type(module).__module__}.{type(module).__name__}"
    if not is_called and (problem := _hook(vars(module))):
        return f"{was.name} has {problem}"
    if problem := _changed_code(module, was, is_called) or _changed_state(module, was):
        return problem
    children = _children(module)
    if set(children) != set(was.children):
        return f"{was.name} has gained or lost a module"
    for key, child in children.items():
        if problem := obstacle(child, was.children[key], is_called=False):
            return problem
    return None


def replaced_method(name: str, key: str) -> str:
    return f"{name}.{key} has been replaced" + (", as offloading by device_map does" if key == "forward" else "")


def _changed_code(module: nn.Module, was: Snapshot, is_called: bool) -> str | None:
    keys = list(vars(module))
    for key, method in was.methods.items():
        if getattr(was.kind, key) is not method:
            return f"{was.name}.{key} has been replaced in its class"
        if key in keys and not (is_called and key == "forward"):
            return replaced_method(was.name, key)
    for source, key, functions in was.functions:
        if any(now is not then for now, then in zip(_look_up(source, key), functions, strict=True)):
            return f"{source}.{key}, which {was.name} calls, has changed"
    return None


def _changed_state(module: nn.Module, was: Snapshot) -> str | None:
    state, keys = vars(module), list(vars(module))
    for key, value in was.attributes.items():
        if key not in keys or not _is_same(state[key], value):
            return f"{was.name}.{key} has changed"
    if "config" in keys:
        for key, value in was.config.items():
            if not _is_same(getattr(state["config"], key, None), value):
                return f"config.{key} has changed"
        if (implementation := getattr(state["config"], "_attn_implementation", None)) not in (None, *IMPLEMENTATIONS):
            return f"attn_implementation is {implementation!r}; the kernels support 'eager' and 'sdpa'"
    if _parameters(module) != was.parameters:
        return f"{was.name} has gained or lost a parameter"
    for key in was.parameters:
        if (kind := type(getattr(module, key))) not in _PLAIN_TENSORS:
            return f"{was.name}.{key} is a {kind.__name__}, not a plain tensor"
    return None


def _hook(state: dict[str, Any]) -> str | None:
    """Backward hooks do not count, since `backward` raises."""
    if len(every_module._global_forward_pre_hooks) + len(every_module._global_forward_hooks) > 0:
        return "a global forward hook, as every module does"
    if len(state["_forward_pre_hooks"]) > 0:
        return "a forward pre-hook"
    for hook in state["_forward_hooks"].values():
        if getattr(hook, "__module__", None) != _RECORDER:
            return "a forward hook"
    return None


def _named_functions(methods: Iterable[Any]) -> list[tuple[str, str, Any]]:
    found = set()
    for method in filter(inspect.isfunction, map(inspect.unwrap, methods)):
        source = method.__globals__.get("__name__", "")
        for key in method.__code__.co_names:
            value = getattr(sys.modules.get(source), key, None)
            if inspect.isfunction(value) or isinstance(value, Mapping):
                found.add((source, key))
    return [(source, key, _look_up(source, key)) for source, key in sorted(found)]


def _look_up(source: str, key: str) -> list[Any]:
    """A function, or the entries of a registry from which attention takes its implementation."""
    value = getattr(sys.modules[source], key)
    return [value.get(name) for name in IMPLEMENTATIONS] if isinstance(value, Mapping) else [value]


def _children(module: nn.Module) -> dict[str, nn.Module]:
    return {key: child for key, child in module._modules.items() if child is not None}


def _parameters(module: nn.Module) -> list[str]:
    return sorted([key for key, parameter in module._parameters.items() if parameter is not None])


def _is_same(now: Any, then: Any) -> bool:
    """By identity, but for plain values, which pickling copies, and callables whose identity Dynamo loses."""
    if isinstance(then, partial):
        return (
            isinstance(now, partial)
            and now.func is then.func
            and (now.args, now.keywords) == (then.args, then.keywords)
        )
    if isinstance(then, MethodType):
        return isinstance(now, MethodType) and now.__func__ is then.__func__
    return now == then if isinstance(then, int | float | str | tuple | list | dict) else now is then
