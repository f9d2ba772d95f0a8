"""The way in: from an AnnData to plain values."""
