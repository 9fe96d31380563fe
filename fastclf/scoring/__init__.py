"""From a `Scorer` and rows to labels, probabilities and densities, without scikit-learn."""
