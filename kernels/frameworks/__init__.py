"""One small adapter per framework. Only workers import the adapters; the other files need no framework."""
