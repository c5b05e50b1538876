"""A comparison as one self-contained web page."""

from nonmax.report.page import write_report

__all__ = ["write_report"]
