"""Process exit codes."""

PASSED, BLOCKED, INVALID, BUG, INTERRUPTED = 0, 1, 2, 3, 130
