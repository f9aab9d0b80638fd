"""The machine and the installation: files, processes, cores, and where the templates lie."""
