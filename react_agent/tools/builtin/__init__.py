"""The tools that ship with react-agent."""
