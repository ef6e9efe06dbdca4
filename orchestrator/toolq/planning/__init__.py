"""From a reply's calls to a dependency graph, and from results to arguments. No I/O."""
