"""Published claims about tensor libraries, tested on this machine."""
