"""From a graph to steps on buffers, with a team, schedules and a place for each value."""
