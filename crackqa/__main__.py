from crackqa.cli import main

raise SystemExit(main())
