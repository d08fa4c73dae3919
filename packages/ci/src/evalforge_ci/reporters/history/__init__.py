"""Renders the results of `history`, `cases` and `bisect`."""
