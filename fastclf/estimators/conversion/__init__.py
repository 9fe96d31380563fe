"""Fitted models from scikit-learn and to it. Nothing is fitted again, so the probabilities stay."""
