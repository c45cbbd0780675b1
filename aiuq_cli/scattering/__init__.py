"""From frames to estimates. Arrays go in and frozen dataclasses come out; nothing here reads or prints."""
