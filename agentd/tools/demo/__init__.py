"""`sublet demo`: one service's load, played alone, beside a batch job, and then under Sublet."""
