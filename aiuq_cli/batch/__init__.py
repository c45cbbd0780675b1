"""Many videos, unattended: finding them, their settings, the workers and the summary table."""
