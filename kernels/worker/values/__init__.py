"""Inputs and results on their way between the host, a device and other workers."""
