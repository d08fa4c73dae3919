"""Converts an evaluator's export to an artifact."""
