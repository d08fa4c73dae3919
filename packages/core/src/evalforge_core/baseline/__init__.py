"""Creates, validates and updates baselines."""
