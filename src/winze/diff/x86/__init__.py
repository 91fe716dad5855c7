"""What diff knows of x86-64: how instructions are encoded, and the ways to spell them."""
