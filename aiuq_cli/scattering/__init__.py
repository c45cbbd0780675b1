"""From frames to estimates. Arrays go in and frozen objects come out; nothing here reads or prints."""
