"""A model with the modules and the calling convention of GTE's remote code. The tests also load it as remote code."""

import torch
import transformers
from torch import nn
from torch.nn import functional


class NewConfig(transformers.PreTrainedConfig):
    model_type = "new"

    def __init__(self, **options):
        defaults = {
            "hidden_act": "gelu",
            "layer_norm_eps": 1e-12,
            "max_position_embeddings": 8192,
            "pack_qkv": True,
            "pad_token_id": 1,
            "position_embedding_type": "rope",
            "type_vocab_size": 1,
        }
        super().__init__(**(defaults | options))


def group(**modules):
    holder = nn.Module()
    for name, module in modules.items():
        holder.add_module(name, module)
    return holder


def rotary_tables(size, batch, length, dtype):
    """Base 20,000 with NTK scaling by 8, as (batch, length, 1, size)."""
    pair = torch.arange(size // 2) / (size // 2)
    angles = torch.arange(length)[:, None] * (160_000.0**-pair / 8 ** (2 / size)).repeat(2)
    return tuple(table.to(dtype)[None, :, None].repeat(batch, 1, 1, 1) for table in (angles.cos(), angles.sin()))


class NewAttention(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config, width = config, config.hidden_size
        self.names = ["qkv_proj"] if config.pack_qkv else ["q_proj", "k_proj", "v_proj"]
        for name in self.names:
            self.add_module(name, nn.Linear(width, 3 * width // len(self.names)))
        self.o_proj = nn.Linear(width, width)

    def forward(self, hidden_states, attention_bias, rope_embeds=None):
        packed = torch.cat([getattr(self, name)(hidden_states) for name in self.names], dim=-1)
        q, k, v = packed.unflatten(-1, (3, self.config.num_attention_heads, -1)).unbind(2)
        cos, sin = rope_embeds
        q, k = (t * cos + torch.cat([-t.chunk(2, -1)[1], t.chunk(2, -1)[0]], -1) * sin for t in (q, k))
        scores = torch.einsum("bqhd,bkhd->bhqk", q, k) / q.shape[-1] ** 0.5 + attention_bias
        return (self.o_proj(torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), v).flatten(2)),)


class NewLayer(nn.Module):
    def __init__(self, config):
        super().__init__()
        width, inner = config.hidden_size, config.intermediate_size
        self.attention = NewAttention(config)
        self.mlp = group(
            up_gate_proj=nn.Linear(width, 2 * inner, bias=False),
            down_proj=nn.Linear(inner, width),
            act_fn=transformers.activations.ACT2FN[config.hidden_act],
        )
        self.attn_ln, self.mlp_ln = (nn.LayerNorm(width, config.layer_norm_eps) for _ in range(2))

    def forward(self, hidden_states, attention_bias, rope_embeds=None, *unused):
        x = self.attn_ln(hidden_states + self.attention(hidden_states, attention_bias, rope_embeds)[0])
        up, gate = self.mlp.up_gate_proj(x).chunk(2, dim=-1)
        return (self.mlp_ln(x + self.mlp.down_proj(self.mlp.act_fn(gate) * up)),)


class NewModel(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config, width = config, config.hidden_size
        self.embeddings = group(
            word_embeddings=nn.Embedding(config.vocab_size, width),
            token_type_embeddings=nn.Embedding(config.type_vocab_size, width),
            LayerNorm=nn.LayerNorm(width, config.layer_norm_eps),
        )
        self.encoder = group(layer=nn.ModuleList(NewLayer(config) for _ in range(config.num_hidden_layers)))
        self.pooler = group(dense=nn.Linear(width, width))

    def forward(self, input_ids, attention_mask=None, token_type_ids=None, output_attentions=False):
        tables, config = self.embeddings, self.config
        types = torch.zeros_like(input_ids) if token_type_ids is None else token_type_ids
        x = tables.LayerNorm(tables.word_embeddings(input_ids) + tables.token_type_embeddings(types))
        seen = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        bias = (1 - seen[:, None, None].to(x.dtype)) * torch.finfo(x.dtype).min
        rope = rotary_tables(config.hidden_size // config.num_attention_heads, *input_ids.shape, x.dtype)
        for layer in self.encoder.layer:
            (x,) = layer(x, bias, rope, None, None, None, None, output_attentions)
        return (x,)


class NewForSequenceClassification(transformers.PreTrainedModel):
    config_class = NewConfig
    base_model_prefix = "new"

    def __init__(self, config):
        super().__init__(config)
        self.new = NewModel(config)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)
        self.post_init()

    def forward(self, **inputs):
        return (self.classifier(functional.tanh(self.new.pooler.dense(self.new(**inputs)[0][:, 0]))),)
