"""What the recording did to the modes, found with no model of the sample."""
