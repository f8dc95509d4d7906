"""What runs inside a worker. It imports only the standard library, NumPy and its framework."""
