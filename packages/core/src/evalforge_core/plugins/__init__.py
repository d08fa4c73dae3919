"""How adapters and reporters are declared and found."""
