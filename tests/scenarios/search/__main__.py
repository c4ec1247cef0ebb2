import sys

from tests.scenarios.search.driver import main

sys.exit(main(sys.argv[1:]))
