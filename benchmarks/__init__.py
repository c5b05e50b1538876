"""Measurements beside the peers. The tests share the scenes."""

import os

os.environ["YOLO_OFFLINE"] = "true"  # or Ultralytics would look for the internet
