"""What is settled before a run starts: its lines, its cost, its environments and its header."""
