"""What the commands find, as frozen types. JSON, CSV, the terminal, HTML and Python all read these."""
