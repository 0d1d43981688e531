"""The loop, and the Agent that runs it."""
