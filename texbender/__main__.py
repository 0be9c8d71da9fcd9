from texbender.apps.cli import main

main()
