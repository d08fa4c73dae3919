"""Runs an evaluator on selected cases."""
