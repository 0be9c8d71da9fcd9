"""Where assets come from. Each source lists them, and gives each a way to be fetched."""
