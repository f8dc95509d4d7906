"""How a request comes in: the command line, its flags and page links."""
