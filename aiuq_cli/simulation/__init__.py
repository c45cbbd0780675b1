"""Synthetic videos with a known answer."""
