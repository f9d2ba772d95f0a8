"""The way out: keys, records and the one write."""
