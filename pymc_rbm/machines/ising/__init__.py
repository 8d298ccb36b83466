"""Machines whose binary units are joined to each other."""
