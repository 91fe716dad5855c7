"""Targets and batches: rewind, fork, confinement and the C runtime."""
