"""`python -m iobt_edge` is `iobt-edge`."""

from iobt_edge.cli.main import main

raise SystemExit(main())
