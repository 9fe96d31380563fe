"""From rows to class moments, from moments to regularised covariances, and from those to scorers."""
