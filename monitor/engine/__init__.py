"""Readings, ticks, actions and fitted models in; scores, alerts and fit requests out."""
