"""Views of events, for the terminal and for HTML."""
