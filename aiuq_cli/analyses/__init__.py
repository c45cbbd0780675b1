"""What each command computes, one file to a command: from an input and its settings to a result."""
