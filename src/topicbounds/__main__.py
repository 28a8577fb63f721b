from topicbounds.cli.main import main

raise SystemExit(main())
