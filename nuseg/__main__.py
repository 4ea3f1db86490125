from nuseg.cli.main import main

main()
