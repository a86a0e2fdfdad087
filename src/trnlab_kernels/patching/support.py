"""Whether the kernels compute what a model does. Each check raises a `ValueError` that names what they do not."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from trnlab_kernels.ops import forms
from trnlab_kernels.patching import plain
from trnlab_kernels.patching.callees import IMPLEMENTATIONS
from trnlab_kernels.patching.classes import stock_class
from trnlab_kernels.patching.forward import Options, Parts

_TORCH_MODULES = (nn.Module, nn.Linear, nn.LayerNorm, nn.Dropout, nn.Identity)
_MUST_BE_OFF = (
    "add_cross_attention",
    "is_causal",
    "is_decoder",
    "logn_attention_scale",
    "output_attentions",
    "unpad_inputs",
    "use_memory_efficient_attention",
)
_CHOICES = {
    "_attn_implementation": IMPLEMENTATIONS,
    "layer_norm_type": ("layer_norm",),
    "position_embedding_type": ("absolute", "rope"),
}


def require_encoder(model: nn.Module, layers: Collection[nn.Module]) -> None:
    if not layers:
        model_type = getattr(getattr(model, "config", None), "model_type", None)
        kind = f"its model_type is {model_type!r}, and " if model_type else ""
        raise ValueError(f"{kind}it has no layer of GTE (Gte* or New* classes), BERT or XLM-RoBERTa")
    for owner in [*_containers(model, layers), *(part for layer in layers for part in layer.modules())]:
        for holder in (getattr(owner, "config", None), owner):
            _require_options(holder)


def options_of(layer: nn.Module, parts: Parts, model: nn.Module, attn_lengths: tuple[int, ...]) -> Options:
    for projection in (*parts.qkv, parts.output, parts.down):
        _require_linear(model, projection, bias=True)
    for projection in parts.up:
        _require_linear(model, projection, bias=not parts.gated)
    for norm in (parts.attention_norm, parts.mlp_norm):
        _require_layer_norm(model, norm)
    hidden, heads = parts.output.out_features, _heads(parts.attention, model)
    if parts.output.in_features != hidden:
        raise ValueError(f"heads times head_dim is {parts.output.in_features}, and not the hidden size, {hidden}")
    forms.require_heads(hidden, heads, rotary=False)
    forms.require_at_most("the intermediate size", parts.down.in_features, forms.MAX_INTERMEDIATE)
    _require_own_classes(model, layer, parts.activation)
    patched = snapshot_of(layer, model)
    return Options(heads, _form_of_gelu(parts.activation, model), attn_lengths, patched)


def snapshot_of(module: nn.Module, model: nn.Module) -> plain.Snapshot:
    """Of a module whose `forward` is to be replaced. It must pass the check that each call will make."""
    patched = plain.snapshot(module, _name(model, module))
    if "forward" in vars(module):
        raise ValueError(plain.replaced_method(patched.name, "forward"))
    if problem := plain.obstacle(module, patched):
        raise ValueError(problem)
    return patched


def embedding_norms(model: nn.Module, layers: Collection[nn.Module]) -> list[Any]:
    found = (getattr(getattr(owner, "embeddings", None), "LayerNorm", None) for owner in _containers(model, layers))
    norms = [norm for norm in found if norm is not None]
    for norm in norms:
        _require_layer_norm(model, norm)
    return norms


def _require_options(holder: Any) -> None:
    """Of a module or a config."""
    for name in _MUST_BE_OFF:
        if getattr(holder, name, None):
            raise ValueError(f"{name} is set, which the kernels do not support")
    for name, choices in _CHOICES.items():
        if (value := getattr(holder, name, None)) is not None and value not in choices:
            raise ValueError(f"{name.lstrip('_')} is {value!r}; the kernels support {' and '.join(map(repr, choices))}")


def _containers(model: nn.Module, layers: Collection[nn.Module]) -> list[nn.Module]:
    """The modules that hold one of the layers. The rest of a larger model is none of our business."""
    return [module for module in model.modules() if any(part in layers for part in module.modules())]


def _require_own_classes(model: nn.Module, layer: nn.Module, activation: Any) -> None:
    """A class from elsewhere can differ from the stock one in ways that no test input shows."""
    in_activation = list(activation.modules()) if isinstance(activation, nn.Module) else []
    source = stock_class(layer).__module__
    for module in layer.modules():
        kind = stock_class(module)
        if kind not in _TORCH_MODULES and kind.__module__ != source and module not in in_activation:
            raise ValueError(f"{_label(model, module)} is not one of the layer's own classes")


def _require_linear(model: nn.Module, module: Any, bias: bool) -> None:
    if type(module) is not nn.Linear:
        raise ValueError(f"{_label(model, module)} is not torch.nn.Linear: merge adapters and undo quantisation first")
    if (module.bias is not None) != bias:
        raise ValueError(f"{_label(model, module)} has {'no' if bias else 'a'} bias, unlike the kernel's projection")


def _require_layer_norm(model: nn.Module, module: Any) -> None:
    if stock_class(module) is not nn.LayerNorm or module.weight is None or module.bias is None:
        raise ValueError(f"{_label(model, module)} is not torch.nn.LayerNorm with a weight and a bias")
    forms.require_at_most("the hidden size", len(module.weight), forms.MAX_HIDDEN)


def _name(model: nn.Module, module: nn.Module) -> str:
    return next(name for name, candidate in model.named_modules() if candidate is module) or "layer"


def _label(model: nn.Module, module: nn.Module) -> str:
    return f"{_name(model, module)} ({type(module).__name__})"


def _heads(attention: nn.Module, model: nn.Module) -> int:
    for holder in (attention, getattr(attention, "config", None), getattr(model, "config", None)):
        if heads := getattr(holder, "num_attention_heads", None):
            return int(heads)
    raise ValueError(f"neither {_label(model, attention)} nor a config gives num_attention_heads")


def _form_of_gelu(activation: Any, model: nn.Module) -> str:
    """Found by trying the function, since each form has many classes, and users swap it without telling the config.

    It is tried on every bfloat16 value but the very largest, on which a correct formula can overflow.
    """
    values = torch.arange(-(2**15), 2**15, device="cpu").short().view(torch.bfloat16).float()
    x = values.where(values.abs() < 2.0**126, 0).reshape(2, 256, -1)
    has_parameters = isinstance(activation, nn.Module) and any(True for _ in activation.parameters())
    for approximate in () if has_parameters else ("none", "tanh"):
        gelu = torch.ops.aten.gelu(x, approximate=approximate)
        if torch.allclose(activation(x.clone()), gelu, rtol=1e-6, atol=2e-5):
            return approximate
    name = getattr(activation, "__name__", type(activation).__name__)
    configured = getattr(getattr(model, "config", None), "hidden_act", None)
    raise ValueError(f"the activation is {name} (hidden_act={configured!r}); the kernels have GELU, exact or by tanh")
