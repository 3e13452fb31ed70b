from mendd.cli.main import main

main()
