"""The method interface, shared losses, the paper's methods and ours."""
