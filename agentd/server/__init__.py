"""The daemon's process, its routes and its allocator client."""
