"""The dynamics that can be fitted and simulated. A new model is one object in catalogue.py."""
