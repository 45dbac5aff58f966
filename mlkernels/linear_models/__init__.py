"""Linear models, and principal components."""
