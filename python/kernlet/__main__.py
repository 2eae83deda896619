from kernlet.cli import main

main()
