"""Inputs at and over the default limits, for the tests and for bench/scale."""
