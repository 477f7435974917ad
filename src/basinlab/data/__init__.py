"""Tasks, image sets and tables as arrays and frames."""
