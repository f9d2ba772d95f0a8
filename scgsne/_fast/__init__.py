"""How g-SNE is made quick: the search, meshes, trees and threads. Kernels trust their input."""
