"""The whole acceptance on a graphics card, in one command."""
