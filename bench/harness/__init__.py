"""The harness behind scripts/bench and bench/large_file.

To add a workload, add a row to `rows.ROWS`. To add a loader, add an entry to
`contestants.CONTESTANTS`, and for a Python one a module to `adapters`.
"""
