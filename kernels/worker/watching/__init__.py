"""What a user's code does to its process: imports, settings, replaced functions and compiling."""
