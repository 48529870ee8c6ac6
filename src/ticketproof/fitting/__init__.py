"""Learning from a suite's dev tickets. No model's weights change."""
