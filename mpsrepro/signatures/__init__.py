"""Recognise a failure in a process's output or in an exception, and give it a family and a signature."""
