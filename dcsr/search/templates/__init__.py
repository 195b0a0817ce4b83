"""Searches within a form that the user gives, such as `f(x)*g(y) + c` or `a[run]*f(x)`."""
