from jaxprice.cli import main

main()
