"""Passes: lists of filters over cohorts."""
