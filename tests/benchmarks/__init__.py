"""Run each from the repository's root, as `python -m tests.benchmarks.NAME`."""
