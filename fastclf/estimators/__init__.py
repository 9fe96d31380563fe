"""The scikit-learn API: parameters, fitted attributes and warnings, and no mathematics."""
