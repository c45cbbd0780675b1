"""Numerical methods that know nothing about microscopes."""
