from testyard.cli.main import main

main()
