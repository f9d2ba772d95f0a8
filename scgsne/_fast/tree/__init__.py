"""Sums over all cells of a 3-D map in N log N time, by an octree. A mesh of the same accuracy took far longer."""
