"""The stored formats: artifact, policy and report."""
