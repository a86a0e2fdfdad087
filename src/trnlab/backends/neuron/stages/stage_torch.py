"""Run a torch formula or a model under `torch.compile(backend="neuron")`: outputs, times, then a warm profile."""

from __future__ import annotations

import collections
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import stage_bundle
import stage_files
import stage_tensors
import torch
import torch_neuronx
from torch.profiler import ProfilerActivity
from torch_neuronx.profiling import NeuronConfig, NeuronProfiler, ProfileMode

LEAST_WARMUP = 3  # the vendor's minimum before timing or profiling


class Traced(Exception):
    """Ends a call as soon as its graph and that graph's inputs are known."""


def trace(program: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, tuple[Any, ...]]:
    """The program's one graph and its inputs, in the graph's order. Nothing is compiled or run."""

    def backend(graph: Any, example_inputs: Any) -> Callable[..., NoReturn]:
        def stop(*inputs: Any) -> NoReturn:
            raise Traced(graph, inputs)

        return stop

    try:
        torch.compile(program, backend=backend, dynamic=False, fullgraph=True)(*args, **kwargs)
    except Traced as traced:
        return traced.args
    finally:
        torch.compiler.reset()
    return None, ()


def count_custom_ops(graph: Any) -> dict[str, int]:
    names = (str(node.target).split(".") for node in graph.graph.nodes if node.op == "call_function")
    return collections.Counter(name[1] for name in names if len(name) > 1 and _is_custom_op(*name[:2]))


def _is_custom_op(namespace: str, name: str) -> bool:
    return namespace.isidentifier() and namespace != "aten" and hasattr(getattr(torch.ops, namespace), name)


def save(output: Any, label: str) -> Any:
    """`output`, with a file in place of each tensor."""
    numbers = itertools.count()
    return stage_tensors.map_tensors(
        lambda tensor: stage_files.write_array(Path(f"{label}-{next(numbers)}.bin"), stage_tensors.to_numpy(tensor)),
        output,
    )


def capture_profile(call: Callable[[], Any], folder: str) -> None:
    config = NeuronConfig(modes=[ProfileMode.DEVICE, ProfileMode.RUNTIME], profile_output_dir=folder)
    with torch.profiler.profile(
        activities=[ProfilerActivity.CPU, ProfilerActivity.PrivateUse1],
        experimental_config=config,
        on_trace_ready=NeuronProfiler(config).export_trace,
    ):
        call()
        torch.neuron.synchronize()  # type: ignore[attr-defined]


def run_program(job: dict[str, Any]) -> dict[str, Any]:
    stage_files.begin("load", "module.to('neuron') and tensor.to('neuron')")
    with stage_bundle.opened(job["bundle"]) as (program, calls):
        if job["is_model"]:
            program = program().eval().to("neuron")
    calls = stage_tensors.map_tensors(lambda tensor: tensor.to("neuron"), calls)
    answer: dict[str, Any] = {"graph_inputs": None}
    on_core_since = time.monotonic()
    stage_files.begin("compile", "torch.compile(program, backend='neuron', dynamic=False), and its first call")
    try:
        graph, inputs = trace(program, *calls[0])
    except torch._dynamo.exc.TorchDynamoException:
        if job["is_model"]:
            raise
        graph = None  # a formula may be several graphs
    if job["is_model"]:
        answer["ops"] = count_custom_ops(graph) if graph else {}
    elif graph:
        answer["graph_inputs"] = save(inputs, "input")
    # The Neuron backend breaks a graph that is whole elsewhere, at a long sort for one, so a formula is left free to.
    compiled = torch.compile(program, backend="neuron", dynamic=False, fullgraph=job["is_model"])

    def call(index: int = 0) -> Any:
        args, kwargs = calls[index]
        output = compiled(*args, **kwargs)
        return output[0] if job["is_model"] and not torch.is_tensor(output) else output

    synchronize = torch.neuron.synchronize  # type: ignore[attr-defined]
    synchronize()
    in_set_up = set(torch_neuronx.get_fallback_ops())  # moving and casting tensors can be listed too
    started = time.perf_counter()
    call()
    synchronize()
    answer["first_call_s"] = time.perf_counter() - started
    if job["compile_only"]:
        return answer
    stage_files.begin("run", "the compiled program's call")
    answer["fallback_ops"] = sorted(set(torch_neuronx.get_fallback_ops()) - in_set_up)
    answer["outputs"] = [save(call(index), f"output-{index}") for index in range(len(calls))]
    answer["repeated"] = save(call(), "repeated")
    if job["iterations"]:
        stage_files.secure(answer)
        stage_files.begin("time", "the compiled program's call, then torch.neuron.synchronize()")
        time.sleep(max(0.0, on_core_since + job["warmup_s"] - time.monotonic()))
        warmup = max(job["warmup"], LEAST_WARMUP)
        answer["samples"] = stage_tensors.time_by_wall_clock(call, synchronize, warmup, job["iterations"])
        stage_files.secure(answer)
        stage_files.begin("trace", "torch.profiler.profile(experimental_config=NeuronConfig(...))")
        capture_profile(call, job["profile"])
    return answer


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    stage_files.serve(run_program)
