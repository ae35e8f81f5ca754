"""How `dsh tasks` turns the commits of a repository into tasks."""
