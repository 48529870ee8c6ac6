"""From a help-desk export to rows of text, and from labelled rows to a suite."""
