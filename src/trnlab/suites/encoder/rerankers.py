"""Where the suite's models come from. On a device this runs in the SDK's environment, so it uses nothing of the lab."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import torch
import transformers
from transformers.initialization import no_init_weights

import trnlab_kernels

Pairs = Sequence[tuple[str, str]]
Batch = dict[str, torch.Tensor]

_GTE_MUST_BE = {
    "logn_attention_scale": False,
    "unpad_inputs": False,
    "use_memory_efficient_attention": False,
    "layer_norm_type": "layer_norm",
    "position_embedding_type": "rope",
}
_GTE_NOT_COPIED = {"architectures", "auto_map", "model_type", "rope_scaling", "rope_theta", *_GTE_MUST_BE}
_START, _PAD, _END, _FIRST_WORD, _VOCABULARY = 0, 1, 2, 3, 4096
_GAINS = {"o_proj": 12.0, "down_proj": 0.5, "token_type_embeddings": 0.1, "dense": 0.5, "classifier": 8.0}
"""Attention outweighs the residual, so that token 0 hears the text; the pooler's tanh does not saturate."""


class UnavailableError(OSError):
    """The model's files cannot be had."""


@dataclass(frozen=True)
class Pretrained:
    """A checkpoint on the Hugging Face hub or in a folder."""

    name: str
    trust_remote_code: bool = False

    def load(self, dtype: torch.dtype) -> Any:
        try:
            model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
                self.name,
                config=self._config(dtype),
                dtype=dtype,
                trust_remote_code=self.trust_remote_code,
                output_loading_info=True,
            )
        except OSError as error:
            raise self._unavailable(error) from error
        if missing := sorted(report["missing_keys"]):
            raise ValueError(
                f"{self.name} lacks {len(missing)} weights, which would be random: {', '.join(missing[:5])}"
            )
        if model.config.num_labels != 1:
            raise ValueError(f"{self.name} has {model.config.num_labels} labels, but a reranker gives one score")
        return model.eval()

    def encode(self, pairs: Pairs, length: int) -> Batch:
        try:
            tokenizer = _tokenizer_of(self)
        except OSError as error:
            raise self._unavailable(error) from error
        queries, passages = map(list, zip(*pairs, strict=True))
        return dict(
            tokenizer(queries, passages, padding="max_length", truncation=True, max_length=length, return_tensors="pt")
        )

    def _config(self, dtype: torch.dtype) -> Any:
        stored, _ = transformers.PreTrainedConfig.get_config_dict(self.name)
        if stored.get("model_type") == "new" and not self.trust_remote_code:
            config = native_gte_config(stored)
        else:
            config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=self.trust_remote_code)
        if getattr(config, "hidden_act", None) == "gelu":
            config.hidden_act = _gelu_for(dtype)
        return config

    def _unavailable(self, error: OSError) -> UnavailableError:
        return UnavailableError(f"{self.name} cannot be loaded: {' '.join(str(error).split())}")


@lru_cache(maxsize=1)
def _tokenizer_of(checkpoint: Pretrained) -> Any:
    """Kept apart from the checkpoint, which is sent to the device. A case encodes again for each redraw."""
    return transformers.AutoTokenizer.from_pretrained(
        checkpoint.name, config=checkpoint._config(torch.float32), trust_remote_code=checkpoint.trust_remote_code
    )


@dataclass(frozen=True)
class RandomGte:
    """gte-multilingual-reranker-base's architecture, with random weights and a small vocabulary."""

    layers: int
    heads: int = 12
    """With fewer, every width shrinks in proportion."""
    seed: int = 0

    @property
    def name(self) -> str:
        return f"GTE with random weights ({self.layers} x {64 * self.heads})"

    def load(self, dtype: torch.dtype) -> Any:
        config = native_gte_config(
            {"rope_theta": 20_000, "rope_scaling": {"type": "ntk", "factor": 8.0}}
            | {"num_attention_heads": self.heads, "hidden_size": 64 * self.heads, "intermediate_size": 256 * self.heads}
            | {"num_hidden_layers": self.layers, "vocab_size": _VOCABULARY, "hidden_act": _gelu_for(dtype)}
        )
        config.num_labels = 1
        with no_init_weights():
            model = transformers.AutoModelForSequenceClassification.from_config(config, dtype=dtype)
        generator = torch.Generator().manual_seed(self.seed)
        for name, parameter in model.named_parameters():
            parameter.data.copy_(_random_weight(name, parameter.shape, generator).bfloat16())
        return model.eval()

    def encode(self, pairs: Pairs, length: int) -> Batch:
        """Each word or punctuation mark is hashed to an id."""
        ids = torch.full((len(pairs), length), _PAD)
        for row, (query, passage) in zip(ids, pairs, strict=True):
            tokens = [*[_START, *_word_ids(query), _END, *_word_ids(passage)][: length - 1], _END]
            row[: len(tokens)] = torch.tensor(tokens)
        return {"input_ids": ids, "attention_mask": (ids != _PAD).long()}


Reranker = Pretrained | RandomGte


def build_patched(reranker: Reranker, attn_lengths: tuple[int, ...]) -> Any:
    model = reranker.load(torch.bfloat16)
    trnlab_kernels.patch_model(model, attn_lengths)
    return model


def build_stock(reranker: Reranker, on_device: bool) -> Any:
    model = reranker.load(torch.bfloat16)
    for module in () if on_device else model.modules():
        if isinstance(module, torch.nn.Linear):
            module.forward = partial(_bfloat16_linear, module)  # type: ignore[method-assign]
    return model


def native_gte_config(stored: dict[str, Any]) -> Any:
    """The config under which transformers' own classes compute what GTE's remote code computes from `stored`."""
    for option, wanted in _GTE_MUST_BE.items():
        if stored.get(option, wanted) != wanted:
            raise ValueError(f"{option} is {stored[option]!r}, but transformers' GTE classes need {wanted!r}")
    config = transformers.GteConfig(**{key: value for key, value in stored.items() if key not in _GTE_NOT_COPIED})
    theta, scaling = float(stored.get("rope_theta", 10_000)), stored.get("rope_scaling")
    if not scaling:
        config.rope_parameters = {"rope_type": "default", "rope_theta": theta}
    elif scaling.get("type") == "ntk" and scaling.get("mixed_b") is None:
        # The remote code scales the base by the factor, then divides every frequency by factor ** (2 / head size).
        factor, size = scaling["factor"], config.hidden_size // config.num_attention_heads
        config.rope_parameters = {"rope_type": "linear", "rope_theta": theta * factor, "factor": factor ** (2 / size)}
    else:
        raise ValueError(f"rope_scaling is {scaling!r}, but only plain NTK scaling maps to transformers' GTE classes")
    return config


def _gelu_for(dtype: torch.dtype) -> str:
    return "gelu" if dtype == torch.float32 else "gelu_pytorch_tanh"


def _bfloat16_linear(linear: torch.nn.Linear, x: torch.Tensor) -> torch.Tensor:
    """torch's own arithmetic, a float32 sum rounded once, but several times as fast on a CPU without bfloat16 units."""
    dtype = torch.float32 if x.is_cpu else x.dtype
    bias = None if linear.bias is None else linear.bias.to(dtype)
    return torch.nn.functional.linear(x.to(dtype), linear.weight.to(dtype), bias).to(x.dtype)


def _word_ids(text: str) -> list[int]:
    words = re.findall(r"\w+|\S", text.lower())
    return [_FIRST_WORD + zlib.crc32(word.encode()) % (_VOCABULARY - _FIRST_WORD) for word in words]


def _random_weight(name: str, shape: torch.Size, generator: torch.Generator) -> torch.Tensor:
    """transformers' own initialisation gives nearly uniform attention, and nearly one score for every pair.

    Here a projection keeps its input's scale, unless it has a gain. So attention's scores have a spread of 1.
    """
    noise = torch.randn(shape, generator=generator)
    module, kind = name.split(".")[-2:]
    if kind == "bias":
        return 0.02 * noise
    if len(shape) == 1:
        return 1 + 0.1 * noise
    return noise * _GAINS.get(module, 1.0) / shape[1] ** 0.5
