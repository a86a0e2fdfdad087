"""Torch on each stand-in device gives what it gives on the CPU."""

import copy
import io
import pickle

import pytest
import torch
import torch.nn.functional as F
import torch_xla  # noqa: F401
from torch import nn
from torch.utils.checkpoint import checkpoint

X = torch.randn(4, 8, generator=torch.Generator().manual_seed(0))
pytestmark = pytest.mark.parametrize("device", ["neuron", "xla"])


def training(make_model, x):
    def train(device):
        model = make_model().to(device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for _ in range(2):
            optimizer.zero_grad()
            y = model(x.to(device))
            y = y[0] if isinstance(y, tuple) else y
            y.square().mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        return y.detach()

    return train


def writes_through_views(device):
    x = torch.zeros(4, 4, device=device)
    x[1] = 2
    x.t()[0].add_(1)
    x[x > 2] = 7
    x[torch.tensor([3])] += 1
    x.view(-1)[3] = 9
    return x


def resized_output(device):
    out = torch.empty(0, device=device)
    return torch.add(X.to(device), 2, out=out).resize_(3)


def saved_and_loaded(device):
    torch.save(nn.BatchNorm1d(3).to(device).state_dict(), file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))["running_var"]


def deep_copy_has_its_own_memory(device):
    twin = copy.deepcopy(original := X.to(device).clone())
    original += 1
    return twin


def autocast(device):
    with torch.autocast(device, dtype=torch.bfloat16):
        product = F.linear(X.to(device), X.to(device))
        assert product.dtype == torch.bfloat16
        return F.mse_loss(product, product + 1)


def default_device(device):
    with torch.device(device):
        return nn.Linear(2, 2).weight + torch.tensor([1.0, 2.0])


def checkpointed_gradient_from_the_cpu(device):
    x = X.clone().requires_grad_()
    checkpoint(torch.sin, x.to(device), use_reentrant=False).cpu().sum().backward()
    return x.grad.to(device)


def pinned_batch(device):
    batch = next(iter(torch.utils.data.DataLoader(X, batch_size=2, pin_memory=True))).to(device, non_blocking=True)
    torch.accelerator.synchronize()
    return batch


PROGRAMS = {
    "convolution": training(
        lambda: nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), nn.MaxPool1d(2)), X.view(2, 2, 8)
    ),
    "transformer": training(lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0), X[:, None]),
    "lstm": training(lambda: nn.LSTM(8, 4), X),
    "embedding": training(lambda: nn.Sequential(nn.Embedding(9, 4), nn.GELU()), torch.arange(9)),
    "numbers": lambda device: (
        torch.where(X.to(device) > 0, 1.0, X.to(device)) % 0.3 + 2 ** torch.arange(8, device=device)
    ),
    "non-blocking": lambda device: X.to(device).to("cpu", torch.half, non_blocking=True).to(device),
    "random": lambda device: torch.randn(3, device=device) + torch.randperm(3, device=device),
    "conjugate": lambda device: torch.fft.fft(X.to(device)).conj() + 1,
    "float8": lambda device: X.to(device).to(torch.float8_e4m3fn).view(torch.uint8),
    "pickle": lambda device: pickle.loads(pickle.dumps(X.to(device))),
    "python-values": lambda device: torch.tensor(X.to(device).tolist(), device=device) + X.to(device).max().item(),
    "inference-mode": torch.inference_mode()(lambda device: X.to(device).t().reshape(-1).half() + 1),
}
for each in (
    *(writes_through_views, resized_output, saved_and_loaded, deep_copy_has_its_own_memory, autocast),
    *(default_device, checkpointed_gradient_from_the_cpu, pinned_batch),
):
    PROGRAMS[each.__name__] = each


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_gives_the_cpus_values(program, device):
    torch.manual_seed(0)
    expected = program("cpu")
    torch.manual_seed(0)
    result = program(device)
    assert result.device == torch.device(device, 0)
    torch.testing.assert_close(result.cpu(), expected)


def test_what_a_device_refuses_is_refused(device):
    with pytest.raises(RuntimeError, match="same device"):
        X.to(device) + X
    with pytest.raises(RuntimeError, match="same device"):
        X[torch.tensor([1], device=device)]
    with pytest.raises(TypeError, match="cpu"):
        X.to(device).numpy()
    with pytest.raises(RuntimeError, match="one device"):
        X.to(f"{device}:1")


def test_moving_copies(device):
    X.to(device).zero_()
    (placed := X.to(device)).cpu().zero_()
    assert X.any()
    assert placed.any()
