"""The only code that knows how AnnData keeps representations, graphs and results."""
