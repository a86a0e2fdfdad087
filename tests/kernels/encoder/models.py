"""Small encoders of each layout, with random weights under which every parameter matters."""

import torch
import transformers

from tests.kernels.encoder import modeling_new

ROUNDING = 2.0**-8
LAYERS, VOCABULARY = 2, 600
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_attention_heads": 2,
    "num_hidden_layers": LAYERS,
    "num_labels": 1,
    "type_vocab_size": 2,
    "vocab_size": VOCABULARY,
}


def build(family, **options):
    if family == "new":
        model = modeling_new.NewForSequenceClassification(modeling_new.NewConfig(**(SIZES | options)))
    else:
        config = transformers.AutoConfig.for_model(family, **(SIZES | options))
        model = transformers.AutoModelForSequenceClassification.from_config(config)
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape)
        values = noise / parameter.shape[1] ** 0.5 if parameter.ndim == 2 else name.endswith("weight") + 0.2 * noise
        parameter.data.copy_(values.bfloat16())
    return model.eval()


def ragged_batch(length):
    """A full row, a row of one token, and one in between, each with two token types."""
    real = torch.tensor([[length], [1], [length // 2 + 3]])
    return {
        "input_ids": torch.randint(3, VOCABULARY, (3, length)),
        "attention_mask": (torch.arange(length) < real).long(),
        "token_type_ids": (torch.arange(length) > real // 2).long(),
    }


def states(model, batch):
    return model.base_model(**batch)[0]


def assert_close(actual, expected):
    """The states are normalised, so they have a size of about 1. Two layers round them some twenty times."""
    error = actual.float() - expected
    assert error.square().mean().sqrt() < 2 * ROUNDING
    assert error.abs().max() < 16 * ROUNDING
