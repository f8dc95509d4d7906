"""The clocks, and what keeps them fair: cores, the heap and page faults."""
