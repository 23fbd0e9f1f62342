"""One web page that needs nothing else: the result of a separation, to hear and to see."""

from rtsep.files.report.page import Report

__all__ = ["Report"]
