"""One module for each command: reads its files, calls the layers below and returns data."""
