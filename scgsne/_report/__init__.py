"""One HTML file that shows maps and how far to believe them. It works on values, and never sees the AnnData."""
