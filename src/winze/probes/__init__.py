"""The rewriter: from a code map to code with probes in it."""
