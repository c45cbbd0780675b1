"""The ordered stages of an analysis, their cache, and the results on disk."""
