"""The text protocol: Thought / Action / PAUSE / Observation."""
