"""An agent's folder on disk: finding, creating, uploading and exporting it."""
