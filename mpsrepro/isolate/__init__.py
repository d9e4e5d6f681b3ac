"""The pytest plugin: tests in a worker process that may die, and repro files as tests."""
