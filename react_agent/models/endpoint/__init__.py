"""A model behind any OpenAI-compatible URL."""
