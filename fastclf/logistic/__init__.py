"""Logistic regression: the objective, the exact solver, mini-batch ascent, and inference."""
