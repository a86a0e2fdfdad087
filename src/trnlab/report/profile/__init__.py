"""Profiles on the console, as JSON and as a page."""
