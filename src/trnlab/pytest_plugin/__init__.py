"""The pytest plugin. Until `--trnlab` is given it adds its options and does nothing else."""

from __future__ import annotations

from contextlib import ExitStack

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("trnlab")
    group.addoption("--trnlab", action="store_true", help="run NKI kernels on trnlab's simulator, and collect sweeps")
    group.addoption("--trnlab-lnc", type=int, choices=(1, 2), action="append", help="run sweeps only at this LNC")
    group.addoption("--trnlab-nki", metavar="RELEASE", help="the NKI release that applies; default: the setting")
    group.addoption("--trnlab-full", action="store_true", help="add the sweeps' large shapes")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This comes before any conftest.py, which may import nki or torch_xla."""
    if early_config.known_args_namespace.trnlab:
        from trnlab import settings, sim, standins
        from trnlab.cases.errors import UnfitEnvironmentError, UsageError
        from trnlab.trace.releases import Choice

        try:
            nki = Choice.of(early_config.known_args_namespace.trnlab_nki, settings.load(early_config.rootpath).nki)
            early_config.add_cleanup((scope := ExitStack()).close)
            scope.enter_context(sim.choosing(nki))
            standins.install()
        except (UnfitEnvironmentError, UsageError, ValueError) as error:
            raise pytest.UsageError(str(error)) from None


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("trnlab"):
        from trnlab.pytest_plugin.active import ActivePlugin
        from trnlab.pytest_plugin.summary import SummaryPlugin

        config.pluginmanager.register(ActivePlugin(config), "trnlab-active")
        config.pluginmanager.register(SummaryPlugin(), "trnlab-summary")
