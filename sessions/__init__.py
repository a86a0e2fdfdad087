"""The nox sessions, a file each. They install and call; the logic is in the package."""
