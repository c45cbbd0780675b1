"""From the likelihood to an answer: the loop that tests terms, its decisions, and the intervals."""
