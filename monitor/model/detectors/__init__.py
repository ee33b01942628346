"""Outlier detectors on scaled rows. `choose` fits, loads and scores them."""
