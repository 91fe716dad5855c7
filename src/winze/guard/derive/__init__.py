"""From the code of a program and its libraries to a model."""
