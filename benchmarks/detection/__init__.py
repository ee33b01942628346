"""How well the product detects, beside three baselines: `python -m benchmarks.detection -h`."""
