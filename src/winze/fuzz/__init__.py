"""The search: corpus, mutation, solving, scheduling, and the campaign that stores its finds."""
