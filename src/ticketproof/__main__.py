from ticketproof.cli import main

main()
