import os

# An installed Sublet has its bytecode. Without it, every start would be charged for compiling.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
