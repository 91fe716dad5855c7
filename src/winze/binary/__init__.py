"""The code map. All that depends on the processor sits in one module per processor."""
