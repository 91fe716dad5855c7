"""Find, filter and group the disagreements between decoders, or between any programs."""
