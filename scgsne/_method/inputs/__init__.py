"""What a fit needs of the cells: neighbours, affinities, long distances and a start."""
