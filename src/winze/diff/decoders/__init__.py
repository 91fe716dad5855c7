"""The real decoders, and the search that sets them against each other."""
