"""Errors, warnings, files and the machine: what every layer may use."""
