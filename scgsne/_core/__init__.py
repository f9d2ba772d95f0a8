"""g-SNE on arrays. Nothing here knows AnnData, and kernels trust their input."""
