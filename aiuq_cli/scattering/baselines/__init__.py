"""The published estimator and classical differential dynamic microscopy, for comparison."""
