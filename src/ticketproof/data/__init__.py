"""Users' own files: exports that become suites, and new tickets that get labels."""
