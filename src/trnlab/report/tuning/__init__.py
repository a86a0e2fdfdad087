"""What `trnlab tune` shows: on the console, and as a page."""

from trnlab.report.tuning.console import print_searches
from trnlab.report.tuning.page import render_html
from trnlab.report.tuning.wording import why_no_winner

__all__ = ["print_searches", "render_html", "why_no_winner"]
