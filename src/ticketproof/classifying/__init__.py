"""Labelling a file of new tickets: streamed, resumable, and safe to open in a spreadsheet."""
