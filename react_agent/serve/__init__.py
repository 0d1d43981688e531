"""An HTTP server that adds tool calling to a model: one exchange, and a route for each API."""
