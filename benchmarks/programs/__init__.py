"""Real services beside real borrowers. `python -m benchmarks.programs --help` says more."""
