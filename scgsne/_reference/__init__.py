"""What a reference knows of new cells, on arrays: their labels, and whether they are novel."""
