"""Judges many problems, each in an ordinary run, on this machine or on a Ray cluster."""
