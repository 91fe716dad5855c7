"""Explain the branches that a corpus reaches but never turns, and break them."""
