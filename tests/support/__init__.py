"""What the tests share. One suite serves every backend: see `running.BACKEND`."""
