"""Charts, tables and exports, for the pages and the command line alike."""
