"""A user's own comparison: its file format, its snippets and einsum equations."""
