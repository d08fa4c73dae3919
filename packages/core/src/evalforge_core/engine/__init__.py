"""Evaluates a policy's checks on aligned runs."""
