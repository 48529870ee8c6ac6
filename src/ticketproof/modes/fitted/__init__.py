"""Learning from a suite's dev tickets. No model's weights change."""

ENGLISH = "all-mpnet-base-v2"
MULTILINGUAL = "multilingual-minilm-l12-v2"
ENCODERS = (ENGLISH, MULTILINGUAL)
