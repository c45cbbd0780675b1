"""What users type: units, the schema of options, and YAML configs. Nothing here imports NumPy."""
