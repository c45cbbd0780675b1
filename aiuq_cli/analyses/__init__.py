"""What each command computes: from settings and an input to the plain data of a result."""
