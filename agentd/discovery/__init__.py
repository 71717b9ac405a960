"""Which cgroups are containers: rules, claims and container engines."""
