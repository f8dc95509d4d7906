"""All that is kept on disk: runs, drafts and caches, with their import and migration."""
