"""Checks that look beyond one instruction."""
