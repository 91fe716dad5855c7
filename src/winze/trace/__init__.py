"""`winze trace`: run a program once, and record its visits to every watched block."""
