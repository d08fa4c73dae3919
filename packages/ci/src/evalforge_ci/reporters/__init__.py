"""The built-in reporters, one plugin for each format."""
