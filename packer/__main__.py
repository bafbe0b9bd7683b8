from packer._cli import main

main()
