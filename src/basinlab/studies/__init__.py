"""Studies: from a file, through a plan and its pieces, to a run folder."""
