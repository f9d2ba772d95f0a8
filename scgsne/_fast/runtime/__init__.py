"""How kernels are compiled and run on threads."""
