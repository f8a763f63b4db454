"""Servers for the tests and benchmarks of remote sources. Each listens on 127.0.0.1 alone."""
