"""Episodes in the formats of other tools."""
