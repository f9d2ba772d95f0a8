"""Sums over all cells in linear time: spread them on a grid, convolve, and read the result back."""
