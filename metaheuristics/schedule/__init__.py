"""Which search runs next, where it starts, and when more searching is unlikely to pay."""
