from torch_keel.tools.cli import main

raise SystemExit(main())
