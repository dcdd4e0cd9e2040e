from oodflow_cli.main import main

main()
