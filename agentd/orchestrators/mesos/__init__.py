"""Apache Mesos, through the module in its agent."""
