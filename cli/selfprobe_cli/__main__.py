from selfprobe_cli.main import main

main()
