"""Recorded runs over time: trends, change points, suite health and bisection."""
