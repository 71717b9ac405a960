"""The processes of `sublet run`.

Hundreds may wait at once, and their memory comes out of the slack that they wait for. So once the
command line is understood, a bare interpreter takes its place, and runs the modules in this folder.
They import only the lightest parts of the standard library, and not even `typing`.
"""
