from wavekiln.cli import main

main()
