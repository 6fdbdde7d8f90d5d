from hearth_satellite.cli import main

main()
