"""One thin command a file. Heavy modules are imported on use, for a quick start."""
