"""The team stack. The same code starts each service, as a plain process or in a container."""
