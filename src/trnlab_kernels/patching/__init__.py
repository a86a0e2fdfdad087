"""Running a Hugging Face encoder on the fused kernels."""

from __future__ import annotations

import operator
from collections.abc import Iterable

from torch import nn

from trnlab_kernels.ops import forms
from trnlab_kernels.patching import forward, plain, probe, support
from trnlab_kernels.patching.classes import is_patched, replace_forward, restore_forward, stock_class
from trnlab_kernels.patching.layouts import layout_of

ATTN_LENGTHS = (128, 256, 384, 512, 768, 1024)


def patch_model(model: nn.Module, attn_lengths: Iterable[int] = ATTN_LENGTHS, pad: bool = False) -> int:
    """Make a GTE, BERT or XLM-RoBERTa encoder run on the fused kernels, in place. Returns the number of layers patched.

    Only the layers' and the embedding norm's `forward` change. They read the model's own parameters on every call, so
    it saves, loads and moves as before. With `pad`, every kernel runs at the next of `attn_lengths`, and the padding is
    cut off again. At a length that is neither listed nor padded, the model's own attention runs, with a warning.
    A call raises if a replaced module has changed since, or is given an argument that the kernels do not implement.
    Patching again checks the model afresh, and replaces `attn_lengths` and `pad`.

    Raises `ValueError`, before anything has changed, if the model or one of its options is not supported.
    """
    _require_module("patch_model", model)
    lengths = _checked_lengths(attn_lengths)
    if not isinstance(pad, bool):
        raise TypeError(f"pad must be True or False, not {pad!r}: the lengths to pad to are attn_lengths")
    pad_to = lengths if pad else ()
    layers = {module: layout for module in model.modules() if (layout := layout_of(module))}
    try:
        support.require_encoder(model, layers)
        options = {
            layer: support.options_of(layer, kind.parts(layer), model, lengths) for layer, kind in layers.items()
        }
        norms = {norm: support.snapshot_of(norm, model) for norm in support.embedding_norms(model, layers)}
        config_keys = probe.require_formula(layers, options)
    except ValueError as problem:
        raise ValueError(f"cannot patch {type(model).__name__}: {problem}") from None
    for layer, layout in layers.items():
        patched = plain.snapshot(layer, options[layer].patched.name, config_keys)
        replace_forward(layer, layout.forward, options[layer]._replace(patched=patched, pad_to=pad_to))
    for norm, patched in norms.items():
        replace_forward(norm, forward.layer_norm, forward.NormOptions(patched, pad_to))
    return len(layers)


def unpatch_model(model: nn.Module) -> int:
    """Undo `patch_model`, in place. Returns the number of layers restored, which is 0 if none was patched.

    Raises `ValueError`, before anything has changed, if other code has since wrapped a patched `forward`.
    """
    _require_module("unpatch_model", model)
    patched = {name or "layer": module for name, module in model.named_modules() if is_patched(module)}
    for name, module in patched.items():
        if stock_class(module) is type(module) or "forward" in vars(module):
            raise ValueError(
                f"cannot unpatch {type(model).__name__}: the class or the forward of {name} has been replaced since it "
                "was patched. Undo that first"
            )
    for module in patched.values():
        restore_forward(module)
    return sum(not isinstance(module, nn.LayerNorm) for module in patched.values())


def _require_module(function: str, model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"{function} takes a torch.nn.Module, not {type(model).__name__}")


def _checked_lengths(attn_lengths: Iterable[int]) -> tuple[int, ...]:
    try:
        lengths = tuple(sorted({operator.index(length) for length in attn_lengths}))
    except TypeError:
        raise TypeError(f"attn_lengths must be integers, such as (128, 256), not {attn_lengths!r}") from None
    for length in lengths:
        if not 1 <= length <= forms.MAX_LENGTH:
            raise ValueError(f"attn_lengths must lie between 1 and {forms.MAX_LENGTH}, but one is {length}")
    return lengths
