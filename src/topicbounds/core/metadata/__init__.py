"""Documents' covariates: how cells are spelt, the types of columns, and filters."""
