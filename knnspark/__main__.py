from knnspark.cli.main import main

raise SystemExit(main())
