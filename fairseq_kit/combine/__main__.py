"""`python -m fairseq_kit.combine`."""

from ..cli.combine import main

main()
