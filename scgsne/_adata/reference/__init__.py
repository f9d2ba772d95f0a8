"""New cells beside a reference: their representation, their labels, their genes and its PCA."""
