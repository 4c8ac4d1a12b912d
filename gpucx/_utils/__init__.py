"""Small private helpers for file writes, message text, JSON, caching and memory checks."""
