"""The `evalforge` command and the built-in reporters."""
