"""Turns a plan into text. Jinja binds types, constants and the entry point; C++ does the rest."""
