"""The one likelihood, its blocks of data, and a term for each physical effect."""
