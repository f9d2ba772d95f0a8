"""New cells beside a reference: what is read of each, and how a reference is stored."""
