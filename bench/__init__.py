"""Run winze beside AFL++ and libFuzzer, and print what was measured as Markdown."""
