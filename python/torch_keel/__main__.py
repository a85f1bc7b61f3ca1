from torch_keel.cli import main

raise SystemExit(main())
