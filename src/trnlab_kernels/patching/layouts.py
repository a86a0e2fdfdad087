"""The families of encoder layers: where each keeps its modules, and how each is called."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from trnlab_kernels.patching.classes import stock_class
from trnlab_kernels.patching.forward import Parts, Rope, admit, run_layer

_NEW_ARGUMENTS = ("padding_inputs", "attention_scale", "subset_indices", "head_mask", "output_attentions", "qkv_inputs")
_FOR_THE_MODEL = ("num_items_in_batch", "output_hidden_states", "position_ids", "return_dict", "use_cache")
"""transformers hands these on to its layers, whose `eager` and `sdpa` attention do not read them."""


class Layout(NamedTuple):
    parts: Callable[[Any], Parts]
    forward: Callable[..., Any]
    """The patched layer's method. It finds its `Options` in the layer's `_fused`."""
    call_stock: Callable[[Any, Tensor, Tensor, Any], Tensor]
    """The stock layer's output, from the states, an additive mask and RoPE's (B, L, d) tables or None."""
    is_rotary: Callable[[Any], bool]


def layout_of(module: nn.Module) -> Layout | None:
    """transformers' layers are known by their class, since others with the same modules compute something else.

    Remote code has no class that could be imported, so its layers are known by their modules.
    """
    kind = stock_class(module)
    if kind.__module__.startswith("transformers.models."):
        gte = Layout(_gte_parts, _gte_forward, _gte_stock, lambda _: True)
        bert = Layout(_bert_parts, _bert_forward, _bert_stock, lambda _: False)
        return {"GteLayer": gte, "BertLayer": bert, "XLMRobertaLayer": bert}.get(kind.__name__)
    names = {name for name, child in module.named_children() if not isinstance(child, nn.Dropout)}
    if names == {"attention", "mlp", "attn_ln", "mlp_ln"} and hasattr(module.mlp, "up_gate_proj"):
        return Layout(_new_parts, _new_forward, _new_stock, _new_is_rotary)
    return None


def _unimplemented(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in kwargs.items() if name not in _FOR_THE_MODEL}


def _gte_parts(layer: Any) -> Parts:
    attention, mlp = layer.self_attn, layer.mlp
    return Parts(
        attention=attention,
        qkv=(attention.q_proj, attention.k_proj, attention.v_proj),
        output=attention.o_proj,
        attention_norm=layer.post_attention_layernorm,
        up=(mlp.up_proj, mlp.gate_proj),
        gated=True,
        activation=mlp.act_fn,
        down=mlp.down_proj,
        mlp_norm=layer.post_mlp_layernorm,
    )


def _gte_forward(
    layer: Any,
    hidden_states: Tensor,
    attention_mask: Tensor | None = None,
    position_embeddings: Rope | None = None,
    **kwargs: Any,
) -> Tensor:
    def stock_attention() -> Tensor:
        return layer.self_attn(hidden_states, attention_mask, position_embeddings, **kwargs)[0]

    admit(layer, hidden_states, _unimplemented(kwargs))
    return run_layer(
        _gte_parts(layer), layer._fused, hidden_states, attention_mask, position_embeddings, stock_attention
    )


def _gte_stock(layer: Any, x: Tensor, mask: Tensor, rope: Rope) -> Tensor:
    return layer.forward(x, mask, rope)


def _new_parts(layer: Any) -> Parts:
    attention, mlp = layer.attention, layer.mlp
    packed = hasattr(attention, "qkv_proj")
    return Parts(
        attention=attention,
        qkv=(attention.qkv_proj,) if packed else (attention.q_proj, attention.k_proj, attention.v_proj),
        output=attention.o_proj,
        attention_norm=layer.attn_ln,
        up=(mlp.up_gate_proj,),
        gated=True,
        activation=mlp.act_fn,
        down=mlp.down_proj,
        mlp_norm=layer.mlp_ln,
    )


def _new_forward(
    layer: Any,
    hidden_states: Tensor,
    attention_bias: Tensor | None = None,
    rope_embeds: Rope | None = None,
    *args: Any,
    **kwargs: Any,
) -> tuple[Tensor]:
    def stock_attention() -> Tensor:
        outputs = layer.attention(hidden_states, attention_bias, rope_embeds)
        return outputs if isinstance(outputs, Tensor) else outputs[0]

    if len(args) > len(_NEW_ARGUMENTS):
        raise TypeError(f"a patched layer takes at most {3 + len(_NEW_ARGUMENTS)} arguments, not {3 + len(args)}")
    admit(layer, hidden_states, dict(zip(_NEW_ARGUMENTS, args, strict=False)) | kwargs)
    rope = None if rope_embeds is None else (rope_embeds[0].squeeze(2), rope_embeds[1].squeeze(2))
    return (run_layer(_new_parts(layer), layer._fused, hidden_states, attention_bias, rope, stock_attention),)


def _new_stock(layer: Any, x: Tensor, mask: Tensor, rope: Rope | None) -> Tensor:
    return layer.forward(x, mask, None if rope is None else (rope[0].unsqueeze(2), rope[1].unsqueeze(2)))[0]


def _new_is_rotary(layer: Any) -> bool:
    return getattr(getattr(layer.attention, "config", None), "position_embedding_type", "rope") == "rope"


def _bert_parts(layer: Any) -> Parts:
    attention, output = layer.attention.self, layer.attention.output
    return Parts(
        attention=attention,
        qkv=(attention.query, attention.key, attention.value),
        output=output.dense,
        attention_norm=output.LayerNorm,
        up=(layer.intermediate.dense,),
        gated=False,
        activation=layer.intermediate.intermediate_act_fn,
        down=layer.output.dense,
        mlp_norm=layer.output.LayerNorm,
    )


def _bert_forward(
    layer: Any,
    hidden_states: Tensor,
    attention_mask: Tensor | None = None,
    encoder_hidden_states: Tensor | None = None,
    encoder_attention_mask: Tensor | None = None,
    cache: Any = None,
    **kwargs: Any,
) -> Tensor:
    """Like the stock layer, it ignores the two `encoder_` arguments, which only a decoder reads."""

    def stock_attention() -> Tensor:
        return layer.attention.output.dense(layer.attention.self(hidden_states, attention_mask, **kwargs)[0])

    admit(layer, hidden_states, {"cache": cache} | _unimplemented(kwargs))
    return run_layer(_bert_parts(layer), layer._fused, hidden_states, attention_mask, None, stock_attention)


def _bert_stock(layer: Any, x: Tensor, mask: Tensor, _: None) -> Tensor:
    return layer.forward(x, mask)
