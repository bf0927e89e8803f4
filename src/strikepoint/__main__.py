from strikepoint.cli import main

main()
