"""What a reference does with new cells, on arrays: it prepares, places and labels them, and tells the novel ones."""
