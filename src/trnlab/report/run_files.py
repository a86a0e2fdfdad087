"""The reports that are stored with a sweep's MLflow run."""

from __future__ import annotations

from trnlab.report import html, markdown
from trnlab.report.summary import Summary
from trnlab.tracking import layout


def run_files(summary: Summary) -> dict[str, str]:
    return {layout.REPORT: html.render(summary), layout.SUMMARY: markdown.render(summary, inside_ui=True)}
