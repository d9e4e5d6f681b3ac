from mpsrepro.cli.main import main

main()
