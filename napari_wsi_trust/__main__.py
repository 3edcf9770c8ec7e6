import sys

from napari_wsi_trust.cli import main

sys.exit(main())
