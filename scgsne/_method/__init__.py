"""What g-SNE is, on arrays: options, recipe, inputs, terms, descent and new cells. Nothing here knows AnnData."""
