"""A fuzzer for the three loaders and all that follows them. CONTRIBUTING.md says how to run it."""
