"""Whether the modules that a fused block replaces are still the plain ones that were patched.

A block reads their parameters and calls none of them, so each call compares them with a snapshot. `torch.compile`
traces the comparison, and so turns it into the graph's guards. It sets no guard for a dict's truth or for
`in vars(module)`, which is why lengths and lists of keys are read here.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection
from functools import partial
from types import MethodType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensor
from torch.nn.modules import module as every_module
from torch.overrides import _get_current_function_mode_stack
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from trnlab_kernels.patching.callees import IMPLEMENTATIONS, Callees, callees_of, is_library, label, look_up
from trnlab_kernels.patching.classes import stock_class

_READ_AT_EACH_CALL = ("config", "eps", "p", "training", "_attn_implementation")
_PLAIN_TENSORS = (nn.Parameter, Tensor, FakeTensor)
_RECORDER = "transformers.utils.output_capturing"
"""Its hooks stay on once hidden states have been asked for. Within a layer they only collect attention weights."""
_RECORDER_READS = "output_attentions"
_TRACKER = "torch.utils.module_tracker"
"""Its global hooks only tell torch's profilers which module is running."""


class Snapshot(NamedTuple):
    """A module as it was patched, but for its parameters' values."""

    name: str
    kind: type
    methods: dict[str, Any]
    attributes: dict[str, Any]
    config: dict[str, Any]
    parameters: list[str]
    children: dict[str, Snapshot]
    callees: Callees | None = None
    """What it and its submodules call. Only the outermost snapshot has them."""


def snapshot(module: nn.Module, name: str, config_keys: Collection[str] = ()) -> Snapshot:
    """`config_keys` are those that the stock layer reads. The rest of a config, such as its labels, may change."""
    return _snapshot(module, name, config_keys)._replace(callees=callees_of(module))


def _snapshot(module: nn.Module, name: str, config_keys: Collection[str]) -> Snapshot:
    kind, state = stock_class(module), vars(module)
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
        attributes={key: state[key] for key in attributes},
        config={key: getattr(state["config"], key, None) for key in sorted(watched)},
        parameters=_parameters(module),
        children={key: _snapshot(child, f"{name}.{key}", config_keys) for key, child in _children(module).items()},
    )


def require_unchanged(module: nn.Module, patched: Snapshot, x: Tensor) -> None:
    if type(x) not in _PLAIN_TENSORS:
        raise TypeError(f"a patched model takes plain tensors, but {patched.name} was given a {type(x).__name__}")
    if problem := obstacle(module, patched):
        raise RuntimeError(
            f"the fused kernels would not compute what this model does: {problem}. "
            "Undo that, or call patch_model again if the model is still plain"
        )


def obstacle(module: nn.Module, was: Snapshot) -> str | None:
    """The first thing that the block would pass over."""
    return _changed_module(module, was, is_called=True) or _changed_callee(was) or _mode() or _global_hook(was)


def _changed_module(module: nn.Module, was: Snapshot, is_called: bool) -> str | None:
    """The patched module itself is called, so its hooks do run."""
    if (stock_class(module) if is_called else type(module)) is not was.kind:
        return f"{was.name} is now {type(module).__module__}.{type(module).__name__}"
    if not is_called and (problem := _hook(vars(module))):
        return f"{was.name} has {problem}"
    if problem := _changed_code(module, was, is_called) or _changed_state(module, was):
        return problem
    children = _children(module)
    if set(children) != set(was.children):
        return f"{was.name} has gained or lost a module"
    for key, child in children.items():
        if problem := _changed_module(child, was.children[key], is_called=False):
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
    return None


def _changed_callee(was: Snapshot) -> str | None:
    assert was.callees is not None
    if was.callees.replaced:
        return f"{was.callees.replaced}, and {was.name} calls it"
    for name, then in was.callees.found:
        now = look_up(name)
        if now is not then and not _is_same(now, then):
            return f"{label(name)}, which {was.name} calls, has changed"
    return None


def _mode() -> str | None:
    """A mode can change any call that the block stands in for. torch's own only place, trace or count them.

    Dynamo guards on the function modes, and traces nothing while a dispatch mode is active.
    """
    modes = _get_current_function_mode_stack()
    if not torch.compiler.is_dynamo_compiling():
        modes += _get_current_dispatch_mode_stack()
    for mode in modes:
        if not is_library(type(mode).__module__):
            return f"the mode {type(mode).__name__} is active, and would not see the calls that the kernels replace"
    return None


def _global_hook(was: Snapshot) -> str | None:
    for hooks in (every_module._global_forward_pre_hooks, every_module._global_forward_hooks):
        if len(was.children) > 0 and len(hooks) > 0:
            for hook in hooks.values():
                if getattr(hook, "__module__", None) != _TRACKER:
                    return f"the modules of {was.name} have a global forward hook"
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
        if (kind := type(state[key] if key in keys else module._parameters[key])) not in _PLAIN_TENSORS:
            return f"{was.name}.{key} is a {kind.__name__}, not a plain tensor"
    return None


def _hook(state: dict[str, Any]) -> str | None:
    """Backward hooks do not count, since `backward` raises."""
    if len(state["_forward_pre_hooks"]) > 0:
        return "a forward pre-hook"
    for hook in state["_forward_hooks"].values():
        if getattr(hook, "__module__", None) != _RECORDER:
            return "a forward hook"
    return None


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
