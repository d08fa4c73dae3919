"""Normalizes runs, and pairs their variants and cases."""
