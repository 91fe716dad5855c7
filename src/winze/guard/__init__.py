"""System-call models: derived from a binary, enforced on a process, and exported as filters."""
