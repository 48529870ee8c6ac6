"""Running the experiment, with no knowledge of pytest.

An `Examiner` answers and checks tickets, in whichever process runs tests. The one `Ledger`
hands it the baselines, takes its outcomes, and writes every file.

Nothing is imported here: every pytest run loads `options`, and must not pay for the rest.
"""
