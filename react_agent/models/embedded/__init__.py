"""A model that runs inside this process."""
