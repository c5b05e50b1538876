"""Making one set of the detections in a scene's tiles."""
