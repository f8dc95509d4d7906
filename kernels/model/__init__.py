"""Plain data: values, cases, requests, stored records and errors."""
