"""One module for each section: `measure` runs it and returns its Markdown."""
