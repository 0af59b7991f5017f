from salnet_train.cli import main

main()
