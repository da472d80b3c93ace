"""Feature selection by mutual information: contingency tables, criteria and diverse subsets."""
