"""From inputs to bugs: what each fault is, which are the same, and the least that shows them."""
