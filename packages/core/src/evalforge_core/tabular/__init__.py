"""Reads CSV, Excel and JSON tables for `ingest`."""
