"""What the commands, pages and tasks do to a workspace."""
