"""From answers to verdicts and totals, in pure functions."""
