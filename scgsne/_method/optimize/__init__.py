"""From a problem to a finished map."""
