"""Parse a tool call in any syntax, and bind it to the tool's schema."""
