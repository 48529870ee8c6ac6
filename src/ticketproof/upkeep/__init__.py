"""Looking after a machine: what would stop a run, and what runs leave behind."""
