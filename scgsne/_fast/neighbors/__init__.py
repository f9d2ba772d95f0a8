"""Each cell's nearest cells: for all cells at once, from a stored graph that is too narrow, and for any point."""
