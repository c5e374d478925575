"""Makes a host's process, by a fork or as a new interpreter."""
