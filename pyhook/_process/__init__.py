"""What pyhook needs of the process around it: settings, files, threads, forks and signals."""
