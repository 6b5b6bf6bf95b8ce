from flowshift.streamer.cli.main import main

raise SystemExit(main())
