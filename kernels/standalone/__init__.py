"""The harness of an exported script. Nothing imports it: `report/script.py` copies it out, with all that it uses."""
