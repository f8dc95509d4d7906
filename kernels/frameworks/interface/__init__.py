"""What a framework is written with."""
