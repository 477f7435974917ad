"""Small modules that any package may use."""
