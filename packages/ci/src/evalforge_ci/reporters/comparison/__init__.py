"""The output formats of `evalforge compare`."""
