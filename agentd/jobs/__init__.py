"""`sublet run`: jobs that wait for slack, and run in cgroups of Sublet's own."""
