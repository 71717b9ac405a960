"""`sublet allocator serve`: the allocator for several agents, behind HTTP."""
