"""Charts of the quotes: one HTML page, and one for the terminal."""

from weirline.quotes.report.document import write

__all__ = ["write"]
