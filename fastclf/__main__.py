"""`python -m fastclf` is the `fastclf` command."""

from fastclf.cli.main import main

main()
