"""x86-64: decoding, and the machine code of probes."""
