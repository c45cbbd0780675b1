"""Fitting a model to a table: least squares, posteriors, model discrepancy, sensitivity and emulation."""
