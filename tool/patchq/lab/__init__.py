"""Run tests on any tree, apart from the user's own build, with one set of controls and one bisection."""
