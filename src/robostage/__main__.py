from robostage.cli.main import main

main()
