"""Laws found by linear algebra: exact relations between a few products of simple factors."""
