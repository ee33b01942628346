"""Models of healthy behaviour: `fit` makes one from history, and `assess` applies it to steps."""
