"""What is asked, and what is stored: requests, comparisons and records."""
