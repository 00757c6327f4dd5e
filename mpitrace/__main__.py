from mpitrace.cli.main import main

main()
