"""Hold a running program to its model."""
