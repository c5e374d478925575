"""The pages that report on the cluster, on spend and on experiments."""
