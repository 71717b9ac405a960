"""What the daemon needs of the system, apart from cgroups."""
