"""Builds a `Report` from the engine's decision."""
