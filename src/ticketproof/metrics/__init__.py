"""From answers to verdicts, metrics and gates, in pure functions."""
