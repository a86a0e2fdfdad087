"""Each release has its own names, keywords and behaviours."""

import functools
import importlib
import inspect

import numpy as np
import pytest

from tests.rules.pairs import hbm, nisa, nl, stored, tile
from tests.sim.test_nki_08 import returned, scalar
from trnlab import sim
from trnlab.sim import nki
from trnlab.trace.differences import DEPRECATIONS, SPANS
from trnlab.trace.releases import RELEASES, Choice

NAMES = [str(release) for release in RELEASES]
if_else = nl.if_else


def severities(kernel, rule, **options):
    """By release, as a letter each: e for an error, w for a warning."""
    found = (sim.run(kernel, nki=name, **options).findings for name in (*NAMES, None))
    return "".join(next((f.severity[0] for f in findings if f.rule == rule), "-") for findings in found)


def test_the_table_names_only_what_exists():
    roots = {"nki": nki, "NkiTensor": nl.NkiTensor, "NkiInstruction": nisa.NkiInstruction, "Kernel": nki.Kernel}
    for entry in {*SPANS, *DEPRECATIONS} - {"neuronxcc.nki"}:
        path, _, keyword = entry.removesuffix("=)").partition("(")
        if "." in path and " " not in path:
            root, *names = path.split(".")
            value = functools.reduce(getattr, names, roots[root])
            assert not keyword or keyword in inspect.signature(value).parameters


def small_transpose():
    nisa.dma_transpose(tile((64, 16), "bfloat16"), hbm((16, 64), "bfloat16"), dge_mode=nisa.dge_mode.hwdge)


@pytest.mark.parametrize(
    ("kernel", "since"),
    [
        (lambda: nl.abs_max, "0.4"),
        (lambda: nl.tile_size.sbuf_fmax, "0.4"),
        (lambda: nisa.dma_compute(tile(), [hbm()], nl.add, None, True, nisa.oob_mode.error), "0.4"),
        (lambda: tile().permute((0, 1)).shape, "0.5"),
        (lambda: nki.experimental.fori_loop, "0.6"),
        (small_transpose, "0.6"),
        (lambda: nisa.activation(tile(), nl.exp, tile(), engine=nisa.engine.scalar), "0.7"),
        (lambda: hbm().ap([[1, nisa.register_alloc(2)]]).shape, "0.7"),
        (lambda: nki.lnc, "0.8"),
        (lambda: if_else(False, print), "0.8"),  # bound while no release was chosen
        (lambda: nl.fori_loop(0, 2, lambda _: None, unroll=False), "0.8"),
        (lambda: returned(scalar(1, "uint32")), "0.8"),
        (lambda: nl.fori_loop(0, scalar(1) > 0, lambda _: None), "0.8"),
    ],
)
def test_what_a_release_adds_is_refused_before_it(kernel, since):
    assert severities(kernel, "not-in-release") == ("e" * NAMES.index(since)).ljust(7, "-")


def test_the_simulators_own_use_of_a_later_name_is_no_finding():
    def kernel():
        return stored(nl.broadcast_to(nl.sum(tile(), axis=1, keepdims=True), (32, 8)))

    assert sim.run(kernel, nki="0.3").findings == []


def in_line():
    for _ in nl.dynamic_range(2):
        pass


def calls_inner():
    def inner():
        pass

    inner()


@pytest.mark.parametrize(
    ("kernel", "rule", "by_default", "with_the_parser"),
    [
        (in_line, "dynamic-loop-form", "---weew", "---wwew"),
        (calls_inner, "inner-function-called", "eeee--w", "eeeee-w"),
        (lambda: nl.fori_loop(0, 2, lambda i: i * 2 and None), "index-arithmetic", "---e--w", "---ee-w"),
        (lambda: scalar(1) is None, "not-in-release", "eeee---", "eeeee--"),
        (lambda: nisa.register_alloc() is None, "deprecated-form", "-----w-", "-----w-"),
        (nki.jit(in_line, platform_target="trn2"), "platform-target", "-eeeeew", "-eeeeew"),
    ],
)
def test_rules_follow_the_release_and_its_front_end(kernel, rule, by_default, with_the_parser, monkeypatch):
    assert severities(kernel, rule) == by_default
    monkeypatch.setenv("NKI_COMPILER_FRONTEND", "custom")
    assert severities(kernel, rule) == with_the_parser


def test_the_parser_compares_objects_by_their_fields():
    class Size(nl.NKIObject):
        rows: int

    assert [sim.run(lambda: Size(1) == Size(1), nki=name).outputs for name in ("0.6", "0.7")] == [True, False]


def test_quantize_mx_doubles_its_scale_in_05():
    def kernel():
        scale = tile((32, 2), "uint8")
        nisa.quantize_mx(nl.ndarray((32, 2), nl.float8_e4m3fn_x4), nl.full((32, 8), 5.0, nl.bfloat16), scale)
        return stored(scale)

    # OCP's scale is 2 ** (floor(log2(5)) - 8), with a bias of 127.
    scales = [sim.run(kernel, target="trn3", nki=name).outputs[0, 0] for name in ("0.4", "0.5")]
    np.testing.assert_array_equal(scales, [121, 122])


@pytest.mark.parametrize("name", ["0.8", "0.6", "0.7", None])
def test_imports_follow_the_choice(name):
    def imports(module):
        try:
            return importlib.import_module(module) is not None
        except ModuleNotFoundError as error:
            assert f"not in NKI {name}" in str(error)  # noqa: PT017
            return False

    with sim.choosing(Choice()):
        sim.install(nki=name)
        sim.install()
        assert nki.__version__ == f"{name or '0.6'}.0+trnlab"
        assert imports("nki.lnc") == hasattr(nki, "lnc") == ("if_else" in nl.__all__) == (name in ("0.8", None))
        assert imports("nki.compiler")
        assert hasattr(nki.compiler, "CompileConfig") == ("dependency" in dir(nisa)) == (name != "0.6")
        assert imports("neuronxcc.nki.typing") == (name != "0.8")
