"""One module per verb: each parses, wires and prints."""
