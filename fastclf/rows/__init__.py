"""Sources of row blocks, their labels and weights, and the errors that bad input gets."""
