"""Plain data: values, axes, cases, comparisons and errors."""
