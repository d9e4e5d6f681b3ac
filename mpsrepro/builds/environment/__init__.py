"""An interpreter with a build of torch and the packages that go with it."""
