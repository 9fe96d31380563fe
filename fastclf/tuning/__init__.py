"""Many logistic fits of one table, which share their passes over it: paths, and searches for a penalty."""
