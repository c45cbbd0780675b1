"""One file for each physical effect: its formula, its parameters, its test and its sentence."""
