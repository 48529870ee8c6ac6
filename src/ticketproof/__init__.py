"""Turn support tickets into JSON with a small local model, and measure it in pytest."""
