"""Reads stored files from disk or git."""
