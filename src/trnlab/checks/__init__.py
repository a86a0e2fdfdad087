"""Checks of a whole launch. They read only its trace."""
