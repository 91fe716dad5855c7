"""Cohorts on disk: Mishegos's JSONL, Parquet, and the folder that a search fills."""
