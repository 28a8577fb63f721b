"""Speed and accuracy against peers. Run `python -m benchmarks --help`."""
