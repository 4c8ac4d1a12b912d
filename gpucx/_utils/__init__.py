"""Small private helpers that are not about tables: files, messages, JSON, caching and memory."""
